//! The flags that say where the configuration comes from.

use std::{env, ffi::OsString, path::Path};

use super::{
    Config, ConfigError, Upstream, address,
    document::Document,
    environment::{self, Environment},
    file,
    limits::{DEFAULT_LIMIT, Limits, parse_limit},
};

/// Where the configuration comes from.
// The values are parsed in `load`, because clap refuses empty variables and quotes bad values.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Source {
    /// A TOML file of upstreams, agents and tenants
    #[arg(long, env = "CONTINUO_CONFIG", value_name = "FILE")]
    config: Option<OsString>,

    /// The model server, whose key is CONTINUO_UPSTREAM_API_KEY [default: OPENAI_BASE_URL,
    /// AZURE_OPENAI_ENDPOINT, or OpenAI when OPENAI_API_KEY is set]
    #[arg(long, env = "CONTINUO_BASE_URL", value_name = "URL")]
    #[arg(hide_env_values = true)]
    base_url: Option<String>,

    /// The model for runs that name none; on Azure, a deployment
    #[arg(long, env = "CONTINUO_MODEL")]
    model: Option<String>,

    /// The most runs that generate at once, on each upstream without a limit of its own
    /// [default: 10000, or the slots of a llama-server]
    #[arg(long, env = "CONTINUO_MAX_CONCURRENT", value_name = "RUNS")]
    max_concurrent: Option<String>,

    /// The most runs that wait for a turn, on each upstream without a limit of its own
    /// [default: 10000]
    #[arg(long, env = "CONTINUO_MAX_QUEUED", value_name = "RUNS")]
    max_queued: Option<String>,
}

impl Source {
    /// Where a command without flags would find its upstreams.
    pub fn of_environment() -> Self {
        Self {
            config: env::var_os("CONTINUO_CONFIG"),
            base_url: env::var("CONTINUO_BASE_URL").ok(),
            ..Self::default()
        }
    }

    /// Reads and checks the whole configuration, without touching the network.
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.load_in(&Environment::of_process())
    }

    /// False when no flag or variable says anything about where an upstream is.
    pub fn names_an_upstream(&self) -> bool {
        self.path().is_some()
            || given(&self.base_url).is_some()
            || environment::describes_an_upstream(&Environment::of_process())
    }

    fn path(&self) -> Option<&Path> {
        let path = self.config.as_ref().filter(|path| !path.is_empty());
        path.map(Path::new)
    }

    fn load_in(&self, env: &Environment) -> Result<Config, ConfigError> {
        let limits = Limits {
            max_concurrent: limit(&self.max_concurrent, "--max-concurrent")?,
            max_queued: limit(&self.max_queued, "--max-queued")?.unwrap_or(DEFAULT_LIMIT),
        };
        let document = self.path().map(Document::read).transpose()?;
        let root = document.as_ref().map(Document::parse).transpose()?;
        let root = document.as_ref().zip(root.as_ref());
        let root = root.map(|(document, root)| document.root(root));

        let described = root.as_ref().map(|root| file::upstreams(root, limits, env));
        let mut config = match described.transpose()?.flatten() {
            Some(_) if given(&self.base_url).is_some() => {
                let cause = "cannot be combined with a file that names upstreams";
                return Err(ConfigError::at(BASE_URL, cause));
            }
            Some(config) => environment::refuse_conduct(env).map(|()| config)?,
            None => Config::for_upstream(self.environment_upstream(limits, env)?),
        };
        if let Some(root) = &root {
            file::add_other_sections(root, &mut config, env)?;
        }
        let default = config.upstreams.get_mut(&config.default_upstream);
        if let (Some(upstream), Some(model)) = (default, given(&self.model)) {
            upstream.model = Some(model.to_owned());
        }
        Ok(config)
    }

    fn environment_upstream(
        &self,
        limits: Limits,
        env: &Environment,
    ) -> Result<Upstream, ConfigError> {
        let chosen = given(&self.base_url).map(address::parse_url).transpose();
        let chosen = chosen.map_err(|cause| ConfigError::at(BASE_URL, cause))?;
        Ok(Upstream {
            max_concurrent: limits.max_concurrent,
            max_queued: limits.max_queued,
            ..environment::upstream(chosen, env)?
        })
    }
}

const BASE_URL: &str = "--base-url (CONTINUO_BASE_URL)";

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|it| !it.is_empty())
}

fn limit(value: &Option<String>, flag: &str) -> Result<Option<usize>, ConfigError> {
    given(value)
        .map(|digits| parse_limit(digits, 10))
        .transpose()
        .map_err(|cause| ConfigError::at(flag, cause))
}
