//! What each file refers to, followed through imports and re-exports to where it is defined.

use std::{collections::BTreeSet, fs};

use crate::parse::{self, Modules, Path, Read, is_capitalized};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The file that makes it, relative to `src/`.
    pub file: String,
    pub target: Target,
    pub is_reexport: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A module of this crate, as a whole.
    Module(Path),
    /// Something that this file defines.
    Item(String),
    /// Anything else: a path into another crate, or a name from the prelude or a local scope.
    Other(Path),
}

pub type References = BTreeSet<Reference>;

/// The references in this crate's `src/`.
pub fn of_src() -> References {
    let src = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    collect(&|file| fs::read_to_string(format!("{src}/{file}")).ok())
}

/// The references in a crate that consists of these files.
pub fn of_sample(files: &[(&str, &str)]) -> References {
    collect(&|file| Some(files.iter().find(|it| it.0 == file)?.1.to_owned()))
}

/// The top-level module that a file belongs to.
pub fn top_level(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

fn collect(read: Read) -> References {
    let modules = parse::modules(read);
    let mut resolver = Resolver {
        modules: &modules,
        in_progress: Vec::new(),
    };
    let mut references = References::new();
    for (scope, module) in &modules {
        let mut add = |target, is_reexport| {
            let file = module.file.clone();
            references.insert(Reference {
                file,
                target,
                is_reexport,
            });
        };
        for import in &module.imports {
            let target = match resolver.resolve(scope, &import.path, import.name.is_none()) {
                // A glob may bring in items that macros define, which cannot be seen one by one.
                Target::Module(all) if import.name.is_none() => resolver.item_in(&all),
                target => target,
            };
            add(target, import.is_reexport);
        }
        for path in &module.mentions {
            add(resolver.resolve(scope, path, false), false);
        }
    }
    references
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The imports being followed, by module and index. `use anyhow::anyhow` leads back to itself.
    in_progress: Vec<(Path, usize)>,
}

impl Resolver<'_> {
    /// `is_prefix` says that more follows the path, so that it cannot name a function or a macro.
    fn resolve(&mut self, scope: &Path, path: &[String], is_prefix: bool) -> Target {
        let (name, prefix) = path.split_last().unwrap();
        let parent = match prefix {
            [] => Target::Module(scope.clone()),
            _ => self.resolve(scope, prefix, true),
        };
        match (parent, name.as_str()) {
            (Target::Module(_), "crate") => Target::Module(Path::new()),
            (Target::Module(module), "self") => Target::Module(module),
            (Target::Module(module), "super") => Target::Module(module[..module.len() - 1].into()),
            (Target::Module(module), _) => match self.look_up(&module, name, is_prefix) {
                Some(target) => target,
                None if prefix.is_empty() => Target::Other(path.into()),
                // A macro defines it.
                None => self.item_in(&module),
            },
            (Target::Other(path), _) => Target::Other([path, vec![name.clone()]].concat()),
            (item, _) => item,
        }
    }

    fn look_up(&mut self, scope: &Path, name: &str, is_prefix: bool) -> Option<Target> {
        let (module, child) = (
            &self.modules[scope],
            [scope, &[name.to_owned()][..]].concat(),
        );
        let mut found = Vec::new();
        if module.items.contains(name) {
            found.push(self.item_in(scope));
        }
        for (index, import) in module.imports.iter().enumerate() {
            if import.name.as_deref() == Some(name) {
                found.extend(self.follow(scope, index, |it| {
                    Some(it.resolve(scope, &import.path, is_prefix))
                }));
            }
        }
        if self.modules.contains_key(&child) {
            found.push(Target::Module(child));
        }
        // A function or a macro may share its name with a module or a crate.
        if is_prefix && !is_capitalized(name) {
            found.retain(|target| !matches!(target, Target::Item(_)));
            found.sort();
        }
        (found.into_iter().next()).or_else(|| self.look_up_in_globs(scope, name, is_prefix))
    }

    fn look_up_in_globs(&mut self, scope: &Path, name: &str, is_prefix: bool) -> Option<Target> {
        let imports = self.modules[scope].imports.iter().enumerate();
        let mut globs = imports.filter(|(_, import)| import.name.is_none());
        globs.find_map(|(index, glob)| {
            self.follow(scope, index, |it| {
                match it.resolve(scope, &glob.path, true) {
                    Target::Module(module) => it.look_up(&module, name, is_prefix),
                    _ => None,
                }
            })
        })
    }

    /// Follows an import, unless that is under way already.
    fn follow(
        &mut self,
        scope: &Path,
        index: usize,
        follow: impl FnOnce(&mut Self) -> Option<Target>,
    ) -> Option<Target> {
        let import = (scope.clone(), index);
        if self.in_progress.contains(&import) {
            return None;
        }
        self.in_progress.push(import);
        let target = follow(self);
        self.in_progress.pop();
        target
    }

    fn item_in(&self, module: &Path) -> Target {
        Target::Item(self.modules[module].file.clone())
    }
}
