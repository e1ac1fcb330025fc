//! The workloads, and the piece of work that they all repeat: a posting of 1 to an account,
//! under a random TID that the caller chose.

use std::fmt;

use clap::ValueEnum;

/// `is_headline` and `is_postings` rely on this order.
#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum Workload {
    /// One posting a request, over 1,000 accounts with a queue each
    ManyQueues,
    /// One posting a request, all to one account and queue
    OneQueue,
    /// One request at a time, for latency
    OneClient,
    /// 100 postings a request, over 1,000 accounts
    Batched,
    /// The same with `reuse_instances`
    BatchedReuse,
    /// 1,000 queues whose postings all go to one account
    OneRow,
    /// 1,000 outbound queues to a second system, which runs each unit at once
    RemoteManyQueues,
    /// One outbound queue to a second system, which runs each unit at once
    RemoteOneQueue,
    /// 1,000 outbound queues into inbound queues of a second system
    ForwardManyQueues,
    /// One outbound queue into an inbound queue of a second system
    ForwardOneQueue,
    /// One request at a time, beside a tenant with 100,000 endless loops
    NoisyNeighbour,
    /// 1,000 tenants with a module each, for memory
    ManyTenants,
    /// `many-queues` on a store that remembers 10 million TIDs
    RememberedTids,
    /// Guests that compute, on two workers against one
    CpuBound,
    /// 5 million units that wait in 1 million queues, through a `kill -9`
    Backlog,
    /// One `tidegate call`
    CliCall,
    /// Flat IDoc files of up to 30 MB to XML
    Idoc,
    /// The console's requests, with 1 million units waiting in 100,000 queues
    Console,
    /// Each feature at three sizes
    Features,
}

impl Workload {
    /// Whether it is a stream of postings and no more. The others have code of their own.
    pub fn is_postings(self) -> bool {
        self <= Self::NoisyNeighbour
    }

    /// Whether its connections are swept and its runs repeated.
    pub fn is_headline(self) -> bool {
        self <= Self::OneRow
    }

    pub fn accounts(self) -> usize {
        if self == Self::OneRow { 1 } else { self.queues() }
    }

    pub fn queues(self) -> usize {
        match self {
            Self::OneQueue | Self::RemoteOneQueue | Self::ForwardOneQueue => 1,
            _ => 1_000,
        }
    }

    pub fn postings_per_request(self) -> usize {
        if self.is_batched() { 100 } else { 1 }
    }

    pub fn is_batched(self) -> bool {
        matches!(self, Self::Batched | Self::BatchedReuse)
    }

    pub fn has_one_client(self) -> bool {
        matches!(self, Self::OneClient | Self::NoisyNeighbour)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

/// All parts are ASCII of a fixed width, so that building a request is copying and no formatting.
#[derive(Clone, Copy)]
pub struct Posting {
    pub tid: [u8; 32],
    pub account: Account,
    /// Tidegate's queue, named like an account.
    pub queue: Account,
}

impl Posting {
    pub fn random(rng: &mut fastrand::Rng, workload: Workload) -> Self {
        let bits = rng.u128(..);
        let tid = std::array::from_fn(|i| b"0123456789abcdef"[(bits >> (4 * i)) as usize & 15]);
        let queue = rng.usize(..workload.queues());
        Self { tid, account: Account(queue % workload.accounts()), queue: Account(queue) }
    }
}

/// An account's number, below 1,000.
#[derive(Clone, Copy)]
pub struct Account(pub usize);

impl Account {
    pub fn name(self) -> [u8; 4] {
        let digit = |place: usize| b'0' + (self.0 / place % 10) as u8;
        [b'A', digit(100), digit(10), digit(1)]
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.name()))
    }
}

/// What every system keeps for an account.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Record {
    pub balance: u64,
    pub postings: u64,
}
