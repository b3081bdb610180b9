//! The node's parameter services. r2r's services are not used, because they cannot reject several
//! values atomically, mark a parameter as read-only, or survive a client that disconnects.

mod store;
mod value;

use std::{
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use futures::{StreamExt, executor::block_on, future, future::BoxFuture};
use r2r::{
    Node, QosProfile, WrappedServiceTypeSupport,
    rcl_interfaces::{msg::*, srv::*},
};
use sparseg::{Config, pipeline::Settings};
use tokio::sync::watch;

use self::store::Store;
use crate::{clock::Clock, inbox::Inbox};

/// Starts the services on their own thread, because loading a model takes time. Returns a channel
/// that always holds the current parameters.
pub fn serve(
    node: &mut Node,
    settings: &Settings,
    clock: Clock,
    inbox: Arc<Inbox>,
) -> r2r::Result<watch::Receiver<Config>> {
    let (store, config) = Store::new(node, settings, clock, inbox)?;
    let mut services = Services { node, store: Arc::new(Mutex::new(store)), running: Vec::new() };

    services.add::<SetParameters::Service>("set_parameters", |store, request| {
        SetParameters::Response {
            results: request.parameters.chunks(1).map(|one| store.set(one)).collect(),
        }
    })?;
    services.add::<SetParametersAtomically::Service>(
        "set_parameters_atomically",
        |store, request| SetParametersAtomically::Response {
            result: store.set(&request.parameters),
        },
    )?;
    services.add::<GetParameters::Service>("get_parameters", |store, request| {
        GetParameters::Response {
            values: request.names.iter().map(|name| store.get(name).1).collect(),
        }
    })?;
    services.add::<GetParameterTypes::Service>("get_parameter_types", |store, request| {
        GetParameterTypes::Response {
            types: request.names.iter().map(|name| store.get(name).1.type_).collect(),
        }
    })?;
    services.add::<DescribeParameters::Service>("describe_parameters", |store, request| {
        DescribeParameters::Response {
            descriptors: request.names.iter().map(|name| store.get(name).0).collect(),
        }
    })?;
    services.add::<ListParameters::Service>("list_parameters", |store, request| {
        ListParameters::Response { result: list(store.names(), request) }
    })?;

    let running = services.running;
    thread::spawn(|| block_on(future::join_all(running)));
    Ok(config)
}

struct Services<'a> {
    node: &'a mut Node,
    store: Arc<Mutex<Store>>,
    running: Vec<BoxFuture<'static, ()>>,
}

impl Services<'_> {
    fn add<S>(
        &mut self,
        name: &'static str,
        answer: fn(&mut Store, &S::Request) -> S::Response,
    ) -> r2r::Result<()>
    where
        S: WrappedServiceTypeSupport<Request: Send> + 'static,
    {
        let requests =
            self.node.create_service::<S>(&format!("~/{name}"), QosProfile::default())?;
        let store = self.store.clone();
        self.running.push(Box::pin(requests.for_each(move |request| {
            let response =
                answer(&mut store.lock().unwrap_or_else(PoisonError::into_inner), &request.message);
            if let Err(error) = request.respond(response) {
                tracing::warn!("cannot answer {name}: {error}");
            }
            future::ready(())
        })));
        Ok(())
    }
}

fn list(mut names: Vec<String>, request: &ListParameters::Request) -> ListParametersResult {
    let is_shallow =
        |rest: &str| request.depth == 0 || (rest.matches('.').count() as u64) < request.depth;
    names.retain(|name| {
        let is_below = |prefix: &String| {
            name == prefix || name.strip_prefix(&format!("{prefix}.")).is_some_and(is_shallow)
        };
        if request.prefixes.is_empty() {
            is_shallow(name)
        } else {
            request.prefixes.iter().any(is_below)
        }
    });
    let mut prefixes: Vec<String> =
        names.iter().filter_map(|name| Some(name.rsplit_once('.')?.0.into())).collect();
    prefixes.dedup();
    ListParametersResult { names, prefixes }
}
