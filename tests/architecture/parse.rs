//! What each module defines, imports and mentions, before any name is resolved.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Expr, Ident, Meta, Token, UseTree, Visibility,
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// The segments of a path.
pub type Path = Vec<String>;

/// Each module, by its path from the crate's root.
pub type Modules = BTreeMap<Path, Module>;

/// The text of a file under `src/`, if there is such a file.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: String,
    pub items: BTreeSet<String>,
    pub imports: Vec<Import>,
    /// The paths in its code, apart from `use`.
    pub mentions: BTreeSet<Path>,
}

/// One leaf of a `use`.
pub struct Import {
    /// The name that it binds. A glob has none.
    pub name: Option<String>,
    pub path: Path,
    pub is_reexport: bool,
}

/// Parses `lib.rs` and every module that it leads to.
pub fn modules(read: Read) -> Modules {
    let mut parser = Parser {
        read,
        modules: Modules::new(),
        current: Path::new(),
    };
    parser.parse_file(&["lib.rs".into()]);
    parser.modules
}

pub fn is_capitalized(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

struct Parser<'a> {
    read: Read<'a>,
    modules: Modules,
    current: Path,
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn parse_file(&mut self, candidates: &[String]) {
        let found = (candidates.iter()).find_map(|file| Some((file, (self.read)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("found none of {candidates:?}"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.module().file = file.clone();
        self.visit_file(&syntax);
    }

    fn import(&mut self, mut path: Path, tree: &UseTree, is_reexport: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                let trees = group.items.iter();
                return trees.for_each(|tree| self.import(path.clone(), tree, is_reexport));
            }
            UseTree::Name(leaf) => (Some(&leaf.ident), None),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(leaf.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(last.filter(|&it| it != "self").map(Ident::to_string));
        let name = last.and(alias.or(path.last().cloned()));
        self.module().imports.push(Import {
            name,
            path,
            is_reexport,
        });
    }

    /// A lone lower-case name is left out, because it is most likely a variable.
    fn mention(&mut self, path: Path) {
        if path.len() > 1 || path.iter().any(|name| is_capitalized(name)) {
            self.module().mentions.insert(path);
        }
    }

    /// Finds the paths in the arguments of a macro or an attribute, which syn leaves unparsed.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Path::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(it) if it.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.mention(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.mention(path);
    }
}

/// Visits these kinds of node unless they are only for tests, and records what they define.
macro_rules! visit_unless_test {
    ($($method:ident($node:ident $(, $($name:ident).+)?);)*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_for_tests(&node.attrs) {
                $(self.module().items.insert(node.$($name).+.to_string());)?
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Parser<'_> {
    visit_unless_test! {
        visit_item_const(ItemConst, ident);
        visit_item_enum(ItemEnum, ident);
        visit_item_fn(ItemFn, sig.ident);
        visit_item_static(ItemStatic, ident);
        visit_item_struct(ItemStruct, ident);
        visit_item_trait(ItemTrait, ident);
        visit_item_type(ItemType, ident);
        visit_arm(Arm);
        visit_expr_block(ExprBlock);
        visit_field(Field);
        visit_field_value(FieldValue);
        visit_file(File);
        visit_impl_item_const(ImplItemConst);
        visit_impl_item_fn(ImplItemFn);
        visit_item_impl(ItemImpl);
        visit_item_macro(ItemMacro);
        visit_local(Local);
        visit_stmt_macro(StmtMacro);
        visit_trait_item_fn(TraitItemFn);
        visit_variant(Variant);
    }

    fn visit_item_mod(&mut self, node: &syn::ItemMod) {
        if is_for_tests(&node.attrs) {
            return;
        }
        let file = self.module().file.clone();
        self.current.push(node.ident.to_string());
        if node.content.is_some() {
            self.module().file = file;
            visit::visit_item_mod(self, node);
        } else {
            let stem = self.current.join("/");
            self.parse_file(&[format!("{stem}.rs"), format!("{stem}/mod.rs")]);
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, node: &syn::ItemUse) {
        if !is_for_tests(&node.attrs) {
            let is_reexport = !matches!(node.vis, Visibility::Inherited);
            self.import(Path::new(), &node.tree, is_reexport);
        }
    }

    fn visit_expr_call(&mut self, node: &syn::ExprCall) {
        if let Expr::Path(function) = &*node.func {
            self.module().mentions.insert(segments(&function.path));
        }
        visit::visit_expr_call(self, node);
    }

    fn visit_path(&mut self, node: &syn::Path) {
        self.mention(segments(node));
        visit::visit_path(self, node);
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        self.visit_path(&node.path);
        self.scan(node.tokens.clone());
    }

    fn visit_meta_list(&mut self, node: &syn::MetaList) {
        self.visit_path(&node.path);
        self.scan(node.tokens.clone());
    }

    /// `pub(in path)` uses nothing from that path.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn segments(path: &syn::Path) -> Path {
    let segments = path.segments.iter();
    segments.map(|it| it.ident.to_string()).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    (attributes.iter()).any(|it| it.path().is_ident("cfg") && requires_test(&it.meta))
}

fn requires_test(condition: &Meta) -> bool {
    match condition {
        Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => {
            let parts = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            parts.is_ok_and(|parts| parts.iter().any(requires_test))
        }
        other => other.path().is_ident("test"),
    }
}
