//! A database, and nodes that each reach it through a proxy of their own.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{instance::Instance, proxy::Proxy};
use crate::support::{Api, Server, eventually, repository, short::*};

/// For tests that are not about leases, where a busy machine must not end one.
pub const CALM: &str = "lease = \"60s\"\ndrain_time = \"2s\"\n";

pub fn postgres(settings: &str) -> Instance {
    let installed = || repository().join(".tools/postgresql-18.6/bin");
    let programs = std::env::var_os("TIDEGATE_TEST_POSTGRES").map_or_else(installed, PathBuf::from);
    Instance::start(&programs, settings).expect("PostgreSQL starts; `cargo xtask test` installs it")
}

impl Instance {
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// What the last statement gives, as text.
    pub fn sql(&self, statements: &str) -> String {
        let mut psql = self.program("psql");
        psql.env("PGOPTIONS", "-c search_path=tidegate").args(["-XAtq", "-c", statements, &self.url()]);
        printed(&mut psql).trim().into()
    }
}

pub struct Cluster {
    pub nodes: Vec<Server>,
    /// One for each node.
    pub proxies: Vec<Proxy>,
    pub postgres: Instance,
    config: String,
}

impl Cluster {
    pub fn start(nodes: usize, config: &str) -> Self {
        let mut cluster = Self { nodes: vec![], proxies: vec![], postgres: postgres(""), config: config.into() };
        (0..nodes).for_each(|_| cluster.add_node());
        cluster
    }

    pub fn add_node(&mut self) {
        let (proxy, token) = (Proxy::before(self.postgres.port), self.nodes.first().map(|first| first.token.clone()));
        self.nodes.push(Server::on(Some(self.postgres.url_at(proxy.port)), &self.config, token.as_deref()));
        self.proxies.push(proxy);
    }

    /// A new tenant's token, once `probe` is uploaded there.
    pub fn tenant(&self, name: &str) -> String {
        let owner = tenant(&self.nodes[0], name, json!({}));
        owner.upload("probe");
        owner.token
    }

    /// The token's holder at each node.
    pub fn at_each(&self, token: &str) -> Vec<Api> {
        self.nodes.iter().map(|node| node.with_token(token)).collect()
    }

    /// Waits until the nodes have so many tenants, from the fewest to the most, and returns the view.
    pub fn spread(&self, expected: &[usize]) -> Value {
        eventually(&format!("the nodes have {expected:?} tenants"), || {
            let view = self.nodes[0].get("cluster").body;
            let mut counts = Vec::from_iter(view["nodes"].as_array()?.iter().map(|node| tenants(node).len()));
            counts.sort_unstable();
            (counts == expected).then_some(view)
        })
    }

    /// The index of the node that has the tenant.
    pub fn owner(&self, tenant: &str) -> usize {
        eventually("the tenant has a node", || {
            let view = self.nodes[0].get("cluster").body;
            let owner = view["nodes"].as_array()?.iter().find(|node| tenants(node).contains(&tenant))?;
            self.nodes.iter().position(|node| owner["url"] == node.url)
        })
    }
}

pub fn tenants(node: &Value) -> Vec<&str> {
    node["tenants"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}
