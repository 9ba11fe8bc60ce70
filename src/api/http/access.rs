//! Keeping web pages out.
//!
//! Any page can make a browser call an address on loopback, and can read the answer if it points a
//! name of its own there. A key stops both, and a service without keys has these checks instead.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS},
        uri::Authority,
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tower_http::cors::{AllowHeaders, AllowMethods, Any, CorsLayer};
use url::Url;

use super::error::HttpError;

/// Who may call the HTTP API.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct Access {
    /// Without tenants, the host names that HTTP callers may use, beside localhost and IP addresses
    #[arg(long, env = "CONTINUO_ALLOWED_HOSTS", value_name = "NAMES", value_delimiter = ',', value_parser = host)]
    allowed_hosts: Vec<String>,

    /// The origins whose web pages may call the HTTP API, such as https://chat.example.com
    #[arg(long, env = "CONTINUO_ALLOWED_ORIGINS", value_name = "ORIGINS", value_delimiter = ',', value_parser = origin)]
    allowed_origins: Vec<HeaderValue>,

    /// Whether each call has to show a key, which no browser adds by itself.
    #[arg(skip)]
    pub needs_key: bool,
}

impl Access {
    pub(super) fn guard(self, mut router: Router) -> Router {
        if !self.allowed_origins.is_empty() {
            let cors = CorsLayer::new()
                .allow_origin(self.allowed_origins.clone())
                .allow_methods(AllowMethods::mirror_request())
                .allow_headers(AllowHeaders::mirror_request())
                .expose_headers(Any);
            router = router.layer(cors);
        }
        router.layer(middleware::from_fn_with_state(Arc::new(self), admit))
    }

    fn check(&self, request: &Request) -> Result<(), HttpError> {
        let refusal = |reason, message| Err(HttpError::new(StatusCode::FORBIDDEN, reason, message));
        let mut origins = request.headers().get_all(ORIGIN).iter();
        if origins.any(|origin| !self.allowed_origins.contains(origin)) {
            let message =
                "web pages of this origin may not call the service; see --allowed-origins";
            return refusal("ORIGIN_NOT_ALLOWED", message);
        }
        (self.check_host(request)).or_else(|message| refusal("HOST_NOT_ALLOWED", message))
    }

    /// Says why the service does not answer to the host name that `request` has, if it does not.
    pub(in crate::api) fn check_host(&self, request: &Request) -> Result<(), &'static str> {
        let headers = request.headers().get_all(HOST).iter();
        let in_headers = headers.map(|host| Authority::try_from(host.as_bytes()).ok());
        let mut hosts = in_headers.chain(request.uri().authority().cloned().map(Some));
        (self.needs_key || hosts.all(|it| it.is_some_and(|it| self.allows_host(it.host()))))
            .then_some(())
            .ok_or(
                "a service without tenants does not answer to this host name; see --allowed-hosts",
            )
    }

    /// No page can point an IP address, or `localhost`, anywhere.
    fn allows_host(&self, host: &str) -> bool {
        let host = plain_host(host);
        let matches = |allowed: &String| match allowed.strip_prefix('*') {
            Some(end) => host.ends_with(end),
            None => *allowed == host,
        };
        host.rsplit('.').next() == Some("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.allowed_hosts.iter().any(matches)
    }
}

async fn admit(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    if !access.needs_key
        && let Err(refusal) = access.check(&request)
    {
        return refusal.into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

fn plain_host(host: &str) -> String {
    host.trim().trim_end_matches('.').to_ascii_lowercase()
}

fn host(text: &str) -> Result<String, &'static str> {
    let host = plain_host(text);
    let name = host.strip_prefix("*.").unwrap_or(&host);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    (name.chars().all(is_plain).then_some(host))
        .ok_or("must be a name such as continuo or *.example.com, with no scheme or port")
}

/// An origin as browsers write it.
fn origin(text: &str) -> Result<HeaderValue, &'static str> {
    let url = Url::parse(text.trim()).ok();
    let url = url.filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
    let origin = url.map(|url| format!("{}://{}", url.scheme(), url.authority()));
    (origin.and_then(|it| it.try_into().ok()))
        .ok_or("must be a scheme and a host, such as https://chat.example.com")
}
