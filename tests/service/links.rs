//! Every relative link in the Markdown files leads to a file, and to a heading if it names one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

/// The Markdown files in a folder, without those of installed tools and build output.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with('.') || ["node_modules", "target"].contains(&name.as_str()) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            found.extend(pages(&entry.path()));
        } else if name.ends_with(".md") {
            found.push(entry.path());
        }
    }
    found
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
        words.replace(' ', "-").chars().filter(is_kept).collect()
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => page.to_owned(),
        path => page.with_file_name(path),
    };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor))
}

#[test]
fn every_relative_link_resolves() {
    let inline_or_defined = Regex::new(r"(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)").unwrap();
    let mut links = Vec::new();
    for page in pages(Path::new(env!("CARGO_MANIFEST_DIR"))) {
        let prose = prose(&page);
        let targets = inline_or_defined.captures_iter(&prose);
        let relative = targets.filter(|found| !found[1].contains(':'));
        links.extend(relative.map(|found| (page.clone(), found[1].to_owned())));
    }
    assert!(links.len() > 100, "{}", links.len());

    links.retain(|(page, link)| !resolves(page, link));
    assert_eq!(links, []);
}
