//! Which node should have which tenant: each as many as the others, give or take one, with the fewest moves.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::store::{NodeId, PartitionId, Roster};

/// Empty if all nodes are draining, since each then keeps what it has.
pub fn plan(tenants: &[PartitionId], roster: &Roster) -> BTreeMap<PartitionId, NodeId> {
    let active = roster.nodes.iter().filter(|node| !node.is_draining);
    let mut holdings: BTreeMap<NodeId, Vec<PartitionId>> = active.map(|node| (node.id, Vec::new())).collect();
    let mut loose = Vec::new();
    for &tenant in tenants {
        roster.owners.get(&tenant).and_then(|owner| holdings.get_mut(owner)).unwrap_or(&mut loose).push(tenant);
    }
    let mut holdings = Vec::from_iter(holdings);
    // Those that have the most get the odd ones.
    holdings.sort_by_key(|(_, held)| Reverse(held.len()));
    let nodes = holdings.len();
    let share = |rank: usize| tenants.len() / nodes + usize::from(rank < tenants.len() % nodes);
    for (rank, (_, held)) in holdings.iter_mut().enumerate() {
        loose.extend(held.drain(share(rank).min(held.len())..));
    }
    for (rank, (_, held)) in holdings.iter_mut().enumerate() {
        held.extend(loose.drain(..share(rank) - held.len()));
    }
    holdings.into_iter().flat_map(|(node, held)| held.into_iter().map(move |tenant| (tenant, node))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Time, store::Member};

    #[test]
    fn tenants_are_spread_evenly_and_move_only_when_they_must() {
        // The nodes, of which negative ones drain; each tenant's owner, of which 9 is dead; each tenant's next owner.
        let cases: [(&[i64], &[i64], &[i64]); 7] = [
            (&[1], &[9, 9], &[1, 1]),
            (&[1, 2], &[2], &[2]),
            (&[1, 2, 3], &[1, 1, 1, 1], &[1, 1, 2, 3]),
            (&[1, 2, 3], &[3, 2, 3, 1], &[3, 2, 3, 1]),
            (&[1, 2], &[1, 2, 9, 9], &[1, 2, 1, 2]),
            (&[-1, 2], &[1, 1, 2], &[2, 2, 2]),
            (&[-1], &[1], &[]),
        ];
        for (nodes, owners, expected) in cases {
            let member = |id: &i64| Member {
                id: id.abs(),
                is_draining: *id < 0,
                url: String::new(),
                version: String::new(),
                started_at: Time(0),
            };
            let owners = BTreeMap::from_iter((1..).zip(owners.iter().copied()));
            let roster = Roster { nodes: nodes.iter().map(member).collect(), owners, ..Roster::default() };
            let tenants = Vec::from_iter(roster.owners.keys().copied());
            assert_eq!(Vec::from_iter(plan(&tenants, &roster).into_values()), expected, "{nodes:?}");
        }
    }
}
