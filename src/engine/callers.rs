//! Who is calling, and ending the calls of those who can no longer be served here.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep},
};

use super::{
    error::{Error, Result},
    host::Host,
};
use crate::{
    config::{Config, Holder, Proof},
    run::Record,
    store::Replicas,
    telemetry,
    time::Timestamp,
};

const CHECK_PERIOD: Duration = Duration::from_millis(200);

/// The holder of a valid key, or anyone on a service without tenants.
#[derive(Clone)]
pub struct Caller {
    /// Without a key, the tenant whose name is empty.
    holder: Holder,
    /// The one tenant whose runs it sees, unless it is an operator who has named none.
    scope: Option<String>,
    dismissal: Signal,
}

/// What a caller wants with a run. It decides whether an operator may, and whether that is logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To see how it stands, as a list shows that.
    Look,
    /// To see its input or its output.
    Read,
    /// To cancel it.
    Cancel,
    /// To answer, dismiss or delete it.
    Change,
}

#[derive(Clone, Copy)]
enum Dismissal {
    Revoked,
    CutOff,
}

/// What dismisses the callers of each valid proof that has been used, by that proof and its holder.
#[derive(Default)]
pub struct Callers(Mutex<BTreeMap<(Option<Proof>, Holder), Signal>>);

type Signal = Arc<SetOnce<Dismissal>>;

impl Callers {
    /// The caller who presents `proofs`, of which the first valid one counts, and who may name a `tenant`.
    pub fn authenticate(
        &self,
        config: &Config,
        proofs: impl IntoIterator<Item = Proof>,
        tenant: Option<&str>,
        now: Timestamp,
    ) -> Result<Caller> {
        let mut proofs = proofs.into_iter().map(Some).chain([None]);
        let found = proofs.find_map(|it| Some((it, holder_of(config, it.as_ref(), now)?)));
        let (proof, holder) = found.ok_or(Error::InvalidKey)?;
        let scope = match (&holder, tenant.filter(|it| !it.is_empty())) {
            (Holder::Tenant(own), Some(named)) if own != named => {
                return Err(Error::TenantNotAllowed);
            }
            (Holder::Tenant(own), _) => Some(own.clone()),
            (Holder::Operator(_), None) if config.tenants.is_empty() => Some(String::new()),
            (Holder::Operator(_), named) => named.map(str::to_owned),
        };
        let mut callers = self.0.lock();
        let dismissal = Arc::clone(callers.entry((proof, holder.clone())).or_default());
        Ok(Caller {
            holder,
            scope,
            dismissal,
        })
    }

    /// Dismisses the callers of a revoked key, and all of them once runs may have moved elsewhere.
    pub async fn watch(
        &self,
        config: &Config,
        host: &Host,
        replicas: Option<&dyn Replicas>,
    ) -> Infallible {
        let mut last_contact = Instant::now();
        loop {
            sleep(CHECK_PERIOD).await;
            if replicas.is_none_or(|it| *it.contact().borrow()) {
                last_contact = Instant::now();
            }
            // It takes the store most of a lease to notice that its connection has gone silent.
            let is_cut_off = replicas.is_some_and(|it| last_contact.elapsed() > it.lease() * 3 / 4);
            self.0.lock().retain(|(proof, holder), dismissal| {
                let cause =
                    match holder_of(config, proof.as_ref(), host.now()).as_ref() == Some(holder) {
                        true if !is_cut_off => return true,
                        true => Dismissal::CutOff,
                        false => Dismissal::Revoked,
                    };
                let _ = dismissal.set(cause);
                false
            });
        }
    }
}

fn holder_of(config: &Config, proof: Option<&Proof>, now: Timestamp) -> Option<Holder> {
    match proof {
        None => (config.tenants.is_empty()).then(|| Holder::Tenant(String::new())),
        Some(Proof::Ticket(ticket)) if ticket.expiry <= now => None,
        Some(proof) => config.holder(proof),
    }
}

impl Caller {
    /// Whose key it has.
    pub fn holder(&self) -> &Holder {
        &self.holder
    }

    /// Whether it has shown a valid key.
    pub fn has_key(&self) -> bool {
        !matches!(&self.holder, Holder::Tenant(name) if name.is_empty())
    }

    /// Whether that is an operator's.
    pub fn is_operator(&self) -> bool {
        matches!(self.holder, Holder::Operator(_))
    }

    /// The one tenant whose runs it sees, unless it sees those of all.
    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }

    /// Whether it sees what belongs to `tenant`.
    pub fn sees(&self, tenant: &str) -> bool {
        self.scope().is_none_or(|it| it == tenant)
    }

    /// The tenant in whose name it starts and changes things. An operator has none.
    pub fn own_tenant(&self) -> Result<&str> {
        match &self.holder {
            Holder::Tenant(name) => Ok(name),
            Holder::Operator(_) => Err(Error::OperatorNotAllowed),
        }
    }

    /// The tenant whose sessions it sees. Their ids are unique only within one.
    pub fn session_tenant(&self) -> Result<&str> {
        let problem = "has to name the tenant whose sessions an operator wants";
        (self.scope()).ok_or_else(|| Error::invalid("continuo-tenant", problem))
    }

    /// The same, for reading the history of `session`.
    pub fn tenant_to_read(&self, session: &str) -> Result<&str> {
        let tenant = self.session_tenant()?;
        self.audit("read", tenant, session);
        Ok(tenant)
    }

    /// Checks that it may have `run` for this `purpose`.
    pub fn check_access(&self, run: &Record, purpose: Purpose) -> Result<()> {
        if !self.sees(&run.tenant) {
            return Err(Error::RunNotFound);
        }
        match purpose {
            Purpose::Look => {}
            Purpose::Read => self.audit("read", &run.tenant, run.id),
            Purpose::Cancel => self.audit("cancel", &run.tenant, run.id),
            Purpose::Change => drop(self.own_tenant()?),
        }
        Ok(())
    }

    fn audit(&self, action: &str, tenant: &str, subject: impl ToString) {
        if let Holder::Operator(operator) = &self.holder {
            telemetry::audit(operator, action, tenant, &subject.to_string());
        }
    }

    /// Waits for `work`, unless the caller is dismissed first.
    pub async fn attend<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.dismissed() => Err(error),
            outcome = work => outcome,
        }
    }

    /// Resolves once its calls have to end, with the cause.
    pub async fn dismissed(&self) -> Error {
        match self.dismissal.wait().await {
            Dismissal::Revoked => Error::InvalidKey,
            Dismissal::CutOff => Error::CutOff,
        }
    }
}
