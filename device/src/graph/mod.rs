//! Graphs: operations and their dependencies, built once and launched many times.

mod capture;
mod executable;
mod resources;

pub use capture::{CaptureInfo, CaptureMode, ChangeListener, check_unsafe_call, exchange_capture_mode};
pub(crate) use capture::{CapturePoint, any_capture, check_not_capturing, forget_captures};
pub use executable::{Executable, UpdateFailure};
pub use resources::{Condition, GraphAllocation, UserObject, graph_memory};

use crate::{Context, Error, Id, Operation, Result, new_id};
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::mem::discriminant;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The graph with each id, or that holds the node with it.
static OWNERS: RwLock<FxHashMap<Id, Weak<Graph>>> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConditionalKind {
    /// Runs the first body if the value is not 0, and otherwise the second.
    If,
    While,
    /// Runs the body that the value numbers.
    Switch,
}

/// What a node does. `Body` is a graph, or in an executable its plan.
#[derive(Clone)]
pub enum Action<Body = Arc<Graph>> {
    Run(Operation),
    Child(Body),
    Conditional(Arc<Condition>, ConditionalKind, Bodies<Body>),
    Allocate(Arc<GraphAllocation>),
    Free(u64),
}

#[derive(Clone)]
pub struct Bodies<Body = Arc<Graph>> {
    /// The program reads the graphs' handles from here.
    pub ids: Arc<[Id]>,
    bodies: Vec<Body>,
}

impl Bodies {
    pub fn new(count: u32) -> Self {
        let bodies: Vec<_> = (0..count).map(|_| Graph::new()).collect();
        Self { ids: bodies.iter().map(|body| body.id).collect(), bodies }
    }
}

impl<Body> Action<Body> {
    fn map<New>(&self, mut convert: impl FnMut(&Body) -> Result<New>) -> Result<Action<New>> {
        Ok(match self {
            Self::Run(operation) => Action::Run(operation.clone()),
            Self::Child(body) => Action::Child(convert(body)?),
            Self::Conditional(condition, kind, Bodies { ids, bodies }) => {
                let bodies = bodies.iter().map(convert).collect::<Result<_>>()?;
                Action::Conditional(condition.clone(), *kind, Bodies { ids: ids.clone(), bodies })
            }
            Self::Allocate(allocation) => Action::Allocate(allocation.clone()),
            Self::Free(address) => Action::Free(*address),
        })
    }

    fn has_type_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(first), Self::Run(second)) => discriminant(first) == discriminant(second),
            _ => discriminant(self) == discriminant(other),
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub action: Action,
    /// Each with its edge's data, which only allows overlaps that never happen here.
    pub dependencies: Vec<(Id, [u8; 8])>,
    /// Hints, only stored for the program to read back.
    pub attributes: Vec<(u32, [u8; 64])>,
    /// Counts within its graph.
    pub number: u32,
    /// The node that it is a clone of.
    pub original: Id,
}

#[derive(Default)]
pub struct Contents {
    /// In the order of their creation.
    pub nodes: IndexMap<Id, Node, FxBuildHasher>,
    /// One element for each reference.
    pub user_objects: Vec<Arc<UserObject>>,
    pub conditions: Vec<Arc<Condition>>,
    next_number: u32,
}

impl Contents {
    pub fn node(&mut self, id: Id) -> Result<&mut Node> {
        self.nodes.get_mut(&id).ok_or(Error::InvalidValue)
    }

    /// `(from, to, data)`.
    pub fn edges(&self) -> impl Iterator<Item = (Id, Id, [u8; 8])> {
        self.nodes.iter().flat_map(|(&to, node)| node.dependencies.iter().map(move |&(from, data)| (from, to, data)))
    }

    fn check_distinct_nodes(&self, ids: impl IntoIterator<Item = Id>) -> Result {
        let mut seen = FxHashSet::default();
        Error::InvalidValue.unless(ids.into_iter().all(|id| self.nodes.contains_key(&id) && seen.insert(id)))
    }

    /// Adds or removes all the edges, or none.
    pub fn change_edges(&mut self, edges: &[(Id, Id, [u8; 8])], add: bool) -> Result {
        let mut seen = FxHashSet::default();
        for &(from, to, _) in edges {
            self.check_distinct_nodes([from, to])?;
            let exists = self.node(to)?.dependencies.iter().any(|&(other, _)| other == from);
            Error::InvalidValue.unless(exists != add && seen.insert((from, to)))?;
        }
        for &(from, to, data) in edges {
            let dependencies = &mut self.node(to)?.dependencies;
            if add { dependencies.push((from, data)) } else { dependencies.retain(|&(other, _)| other != from) }
        }
        Ok(())
    }
}

pub struct Graph {
    pub id: Id,
    pub number: u32,
    contents: Mutex<Contents>,
}

/// Graphs and executables also have small ids.
fn new_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Graph {
    pub fn new() -> Arc<Self> {
        let graph = Arc::new(Self { id: new_id(), number: new_number(), contents: Mutex::default() });
        OWNERS.write().insert(graph.id, Arc::downgrade(&graph));
        graph
    }

    fn owner(id: Id) -> Option<Arc<Self>> {
        OWNERS.read().get(&id).and_then(Weak::upgrade)
    }

    /// Any live graph: the program's own, a node's body, or one being captured.
    pub fn find(id: Id) -> Result<Arc<Self>> {
        Self::owner(id).filter(|graph| graph.id == id).ok_or(Error::InvalidValue)
    }

    pub fn of_node(node: Id) -> Result<Arc<Self>> {
        Self::owner(node).filter(|graph| graph.id != node).ok_or(Error::InvalidValue)
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    pub fn add(self: &Arc<Self>, action: Action, dependencies: Vec<(Id, [u8; 8])>) -> Result<Id> {
        let (id, mut contents) = (new_id(), self.contents());
        contents.check_distinct_nodes(dependencies.iter().map(|&(from, _)| from))?;
        let number = contents.next_number;
        contents.next_number += 1;
        contents.nodes.insert(id, Node { action, dependencies, attributes: Vec::new(), number, original: 0 });
        OWNERS.write().insert(id, Arc::downgrade(self));
        Ok(id)
    }

    pub fn remove(&self, node: Id) -> Result {
        let mut contents = self.contents();
        Error::InvalidValue.unless(!matches!(contents.node(node)?.action, Action::Allocate(_) | Action::Free(_)))?;
        contents.nodes.shift_remove(&node);
        contents.nodes.values_mut().for_each(|other| other.dependencies.retain(|&(from, _)| from != node));
        OWNERS.write().remove(&node);
        Ok(())
    }

    /// A node keeps its type.
    pub fn set_action(&self, node: Id, action: Action) -> Result {
        let mut contents = self.contents();
        let node = contents.node(node)?;
        Error::InvalidValue.unless(node.action.has_type_of(&action)).map(|()| node.action = action)
    }

    /// As in CUDA, a graph with memory or conditional nodes cannot be cloned.
    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let (clone, contents) = (Self::new(), self.contents());
        let ids: FxHashMap<Id, Id> = contents.nodes.keys().map(|&id| (id, new_id())).collect();
        let mut copy = clone.contents();
        for (&original, node) in &contents.nodes {
            Error::NotSupported.unless(matches!(node.action, Action::Run(_) | Action::Child(_)))?;
            let dependencies = node.dependencies.iter().map(|&(from, data)| (ids[&from], data)).collect();
            let action = node.action.map(|child| child.duplicate())?;
            copy.nodes.insert(ids[&original], Node { action, dependencies, original, ..node.clone() });
            OWNERS.write().insert(ids[&original], Arc::downgrade(&clone));
        }
        (copy.user_objects, copy.next_number) = (contents.user_objects.clone(), contents.next_number);
        drop(copy);
        Ok(clone)
    }

    pub fn new_condition(&self, context: &Context, default: Option<u32>) -> Result<u64> {
        let condition = Condition::new(context, default)?;
        self.contents().conditions.push(condition.clone());
        Ok(condition.handle())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let mut owners = OWNERS.write();
        self.contents.get_mut().nodes.keys().chain([&self.id]).for_each(|id| _ = owners.remove(id));
    }
}
