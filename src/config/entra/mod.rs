//! Which Microsoft Entra ID identity signs in to Azure OpenAI.

mod login;
mod settings;

pub(crate) use self::login::{Identity, Login};
pub(super) use self::settings::{IdentityKind, Settings, parse_authority, parse_scope};
