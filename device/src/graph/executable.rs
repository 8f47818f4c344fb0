//! A graph made ready to launch. A launch turns each node into a task.

use super::{Action, Condition, ConditionalKind, Graph, GraphAllocation, UserObject, new_number};
use crate::schedule::{Place, Task, Tasks, Work};
use crate::{Context, Error, Id, Operation, Result, Stream, new_id};
use indexmap::IndexMap;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone)]
struct Step {
    action: Action<Arc<Plan>>,
    /// Positions in the plan.
    predecessors: Vec<usize>,
    is_leaf: bool,
    enabled: bool,
}

/// A graph's nodes, each after its predecessors.
#[derive(Clone)]
struct Plan {
    steps: IndexMap<Id, Step, FxBuildHasher>,
    conditions: Vec<Arc<Condition>>,
    user_objects: Vec<Arc<UserObject>>,
}

/// Why an executable cannot take another graph's parameters, with the node of that graph.
pub enum UpdateFailure {
    Topology(Id),
    NodeType(Id),
}

impl Plan {
    /// Fails if the graph has a cycle.
    fn new(graph: &Arc<Graph>) -> Result<Arc<Self>> {
        let contents = graph.contents();
        let nodes = &contents.nodes;
        let mut successors = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.values().enumerate() {
            node.dependencies
                .iter()
                .filter_map(|(from, _)| nodes.get_index_of(from))
                .for_each(|from| successors[from].push(index));
        }
        let mut waiting: Vec<usize> = nodes.values().map(|node| node.dependencies.len()).collect();
        let mut ready: VecDeque<usize> = (0..nodes.len()).filter(|&index| waiting[index] == 0).collect();
        let mut steps = IndexMap::default();
        while let Some((index, (&id, node))) =
            ready.pop_front().and_then(|index| Some((index, nodes.get_index(index)?)))
        {
            let predecessors = node.dependencies.iter().filter_map(|(from, _)| steps.get_index_of(from)).collect();
            let is_leaf = successors[index].is_empty();
            steps.insert(id, Step { action: node.action.map(Self::new)?, predecessors, is_leaf, enabled: true });
            for &successor in &successors[index] {
                waiting[successor] -= 1;
                ready.extend((waiting[successor] == 0).then_some(successor));
            }
        }
        Error::InvalidValue.unless(steps.len() == nodes.len())?;
        Ok(Arc::new(Self {
            steps,
            conditions: contents.conditions.clone(),
            user_objects: contents.user_objects.clone(),
        }))
    }

    fn difference(&self, other: &Self) -> Option<UpdateFailure> {
        if self.steps.len() != other.steps.len() {
            return Some(UpdateFailure::Topology(0));
        }
        self.steps.values().zip(&other.steps).find_map(|(old, (&id, new))| match (&old.action, &new.action) {
            _ if old.predecessors != new.predecessors => Some(UpdateFailure::Topology(id)),
            (Action::Child(old), Action::Child(new)) => old.difference(new),
            (old, new) => (!old.has_type_of(new)).then_some(UpdateFailure::NodeType(id)),
        })
    }

    /// Notes the launch's allocations and frees, and gives what must outlive it.
    fn account_memory(&self, free_first: bool, freed: &mut Vec<Arc<GraphAllocation>>) -> Result {
        self.steps.values().try_for_each(|step| match &step.action {
            Action::Allocate(allocation) => allocation.launch(free_first),
            Action::Free(address) => {
                GraphAllocation::free(*address).map(|found| freed.push(found)).ok_or(Error::InvalidValue)
            }
            Action::Child(child) => child.account_memory(free_first, freed),
            _ => Ok(()),
        })
    }

    /// Gives the task that ends it.
    fn spawn(self: &Arc<Self>, context: &Arc<Context>, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
        let mut after: Tasks = after.into();
        if !self.conditions.is_empty() {
            let conditions = self.conditions.clone();
            let restart = Work::once(move || conditions.iter().for_each(|condition| condition.restart()));
            after = [context.spawn(restart, place, &after)].into_iter().collect();
        }
        let (mut tasks, mut leaves) = (Vec::<Arc<Task>>::with_capacity(self.steps.len()), Tasks::new());
        for step in self.steps.values() {
            let predecessors: Tasks = step.predecessors.iter().map(|&index| tasks[index].clone()).collect();
            let task = step.spawn(context, place, if predecessors.is_empty() { &after } else { &predecessors });
            leaves.extend(step.is_leaf.then(|| task.clone()));
            tasks.push(task);
        }
        let holds = |step: &Step| matches!(step.action, Action::Allocate(_));
        if !self.user_objects.is_empty() || !self.conditions.is_empty() || self.steps.values().any(holds) {
            let plan = self.clone();
            return context.spawn(
                Work::once(move || drop(plan)),
                place,
                if leaves.is_empty() { &after } else { &leaves },
            );
        }
        match &leaves[..] {
            [] => context.spawn(Work::Marker, place, &after),
            [only] if Arc::ptr_eq(&only.context, context) => only.clone(),
            _ => context.spawn(Work::Marker, place, &leaves),
        }
    }
}

impl Step {
    fn spawn(&self, context: &Arc<Context>, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
        match &self.action {
            Action::Run(Operation::Kernel(launch)) if self.enabled => launch.refreshed().spawn(place, after),
            Action::Run(operation) if self.enabled => operation.clone().spawn(context, place, after),
            Action::Child(child) => child.spawn(context, place, after),
            Action::Conditional(condition, kind, bodies) => {
                let (condition, kind, bodies, inner) =
                    (condition.clone(), *kind, bodies.bodies.clone(), context.clone());
                let started = AtomicBool::new(false);
                let next_body = move || {
                    let (value, again) = (condition.value(), started.swap(true, Relaxed));
                    let index = match kind {
                        ConditionalKind::If | ConditionalKind::Switch if again => return None,
                        ConditionalKind::If | ConditionalKind::While => usize::from(value == 0),
                        ConditionalKind::Switch => value as usize,
                    };
                    Some(bodies.get(index).filter(|_| inner.fault().is_ok())?.spawn(&inner, place, &[]))
                };
                context.spawn(Work::Step(Box::new(next_body)), place, after)
            }
            Action::Run(_) | Action::Allocate(_) | Action::Free(_) => context.spawn(Work::Marker, place, after),
        }
    }
}

pub struct Executable {
    pub id: Id,
    pub number: u32,
    /// The flags that it was made with.
    pub flags: u64,
    free_on_launch: bool,
    /// Launches in flight keep the plan that they started with.
    plan: Mutex<Arc<Plan>>,
    /// Its launches never overlap.
    latest: Mutex<Option<Arc<Task>>>,
}

impl Executable {
    pub fn new(graph: &Arc<Graph>, flags: u64, free_on_launch: bool) -> Result<Self> {
        let plan = Mutex::new(Plan::new(graph)?);
        Ok(Self { id: new_id(), number: new_number(), flags, free_on_launch, plan, latest: Mutex::default() })
    }

    pub fn launch(&self, stream: &Stream) -> Result {
        stream.refuse_capture()?;
        let (plan, mut freed) = (self.plan.lock().clone(), Vec::new());
        plan.account_memory(self.free_on_launch, &mut freed)?;
        stream.append(|place, predecessors| {
            let mut latest = self.latest.lock();
            let after: Tasks = predecessors.iter().cloned().chain(latest.take()).collect();
            latest.insert(plan.spawn(&stream.context, place, &after)).clone()
        });
        if !freed.is_empty() {
            stream.submit(Work::once(move || drop(freed)));
        }
        Ok(())
    }

    fn change_step<T>(&self, node: Id, change: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
        change(Arc::make_mut(&mut self.plan.lock()).steps.get_mut(&node).ok_or(Error::InvalidValue)?)
    }

    pub fn set_action(&self, node: Id, action: &Action) -> Result {
        let action = action.map(Plan::new)?;
        self.change_step(node, |step| {
            let fits = match (&step.action, &action) {
                (Action::Child(old), Action::Child(new)) => old.difference(new).is_none(),
                (old, new) => matches!(old, Action::Run(_)) && old.has_type_of(new),
            };
            Error::InvalidValue.unless(fits).map(|()| step.action = action)
        })
    }

    /// Gives whether a kernel, copy or fill is enabled, after setting that if asked to.
    pub fn enabled(&self, node: Id, enable: Option<bool>) -> Result<bool> {
        self.change_step(node, |step| {
            use Operation::{Copy, Fill, Kernel, Native};
            Error::InvalidValue
                .unless(matches!(step.action, Action::Run(Kernel(_) | Native(_) | Copy(_) | Fill(_))))?;
            step.enabled = enable.unwrap_or(step.enabled);
            Ok(step.enabled)
        })
    }

    /// Takes the parameters of a graph with the same shape. The nodes keep their handles.
    pub fn update(&self, graph: &Arc<Graph>) -> Result<Option<UpdateFailure>> {
        let (mut new, mut plan) = (Arc::unwrap_or_clone(Plan::new(graph)?), self.plan.lock());
        let failure = plan.difference(&new);
        if failure.is_none() {
            let pairs = plan.steps.iter().zip(new.steps.into_values());
            new.steps = pairs.map(|((&id, old), new)| (id, Step { enabled: old.enabled, ..new })).collect();
            *plan = Arc::new(new);
        }
        Ok(failure)
    }
}
