//! The frame around every page, and the pieces that several share.

use std::time::Duration;

use maud::{DOCTYPE, Markup, html};

use super::{links, state::Console};
use crate::{config::Holder, engine::Caller};

/// The parts of the console, in the order of its menu.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Runs,
    Sessions,
    Try,
}

const MENU: [(Section, &str, &str); 4] = [
    (Section::Overview, "", "Overview"),
    (Section::Runs, "/runs", "Runs"),
    (Section::Sessions, "/sessions", "Sessions"),
    (Section::Try, "/try", "Try it"),
];

/// A page with the menu.
pub fn page(
    console: &Console,
    caller: &Caller,
    section: Section,
    title: &str,
    body: &Markup,
) -> Markup {
    let menu = html! {
        nav.tabs aria-label="Sections" {
            @for (it, path, name) in MENU {
                @if it != Section::Try || !caller.is_operator() {
                    a href=(links::to(path, &[])) aria-current=[(it == section).then_some("page")] { (name) }
                }
            }
        }
        @if caller.has_key() {
            form.account method="post" action=(links::to("/sign-out", &[])) {
                span.muted {
                    @match caller.holder() {
                        Holder::Tenant(name) => (name),
                        Holder::Operator(name) => { (name) " (operator)" }
                    }
                }
                button { "Sign out" }
            }
        } @else if !console.engine.config().operators.is_empty() {
            a.account href=(links::to("/sign-in", &[])) { "Sign in" }
        }
    };
    document(title, &menu, body)
}

/// A page for someone who may not have signed in.
pub fn bare(title: &str, body: &Markup) -> Markup {
    document(title, &html! {}, body)
}

fn document(title: &str, menu: &Markup, body: &Markup) -> Markup {
    let icon = links::to("/icon.svg", &[]);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Continuo" }
                link rel="icon" href=(icon);
                link rel="stylesheet" href=(links::to("/console.css", &[]));
                script type="module" src=(links::to("/console.js", &[])) {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href=(links::ROOT) { img src=(icon) alt="" width="24" height="24"; "Continuo" }
                    (menu)
                }
                p #offline role="status" hidden { "The service cannot be reached. This page carries on when it is back." }
                main #main { (body) }
            }
        }
    }
}

/// Has the script fetch `url` every `period`, and renew from it each element that has `data-live`.
pub fn refresh(url: &str, period: Duration) -> Markup {
    html! { span #refresh hidden data-url=(url) data-period=(period.as_millis()) {} }
}

/// What stands in the place of a list that has nothing.
pub fn empty(heading: &str, advice: &Markup) -> Markup {
    html! { .empty { h2 { (heading) } p.muted { (advice) } } }
}

/// A choice among `names`, which begins with the empty one under the label `none` if that is given.
pub fn choice<'a>(
    name: &str,
    none: Option<&str>,
    names: impl IntoIterator<Item = &'a str>,
    chosen: &str,
) -> Markup {
    html! {
        select name=(name) {
            @if let Some(none) = none { option value="" { (none) } }
            @for it in names { option selected[it == chosen] { (it) } }
        }
    }
}

/// Lets an operator choose a tenant, if there are any.
pub fn tenant_choice(console: &Console, caller: &Caller, none: Option<&str>) -> Markup {
    let tenants = &console.engine.config().tenants;
    let names = tenants.keys().map(String::as_str);
    html! {
        @if caller.is_operator() && !tenants.is_empty() {
            label { "Tenant" (choice("tenant", none, names, caller.scope().unwrap_or_default())) }
        }
    }
}
