//! Graphs, their structure, and user objects.

use super::{add_node, node_type};
use crate::prelude::*;
use device::graph::{Action, Graph, Node, UserObject, graph_memory};
use device::{Id, Operation};
use std::fmt::Write;

/// The graphs that the program must destroy. Others belong to a node or a capture.
pub static OWNED_GRAPHS: Handles<Graph> = Handles::new(Error::InvalidValue);
/// Each with the number of the program's own references.
static USER_OBJECTS: Handles<(Arc<UserObject>, Mutex<u32>)> = Handles::new(Error::InvalidValue);

pub fn with_node<T>(node: Id, work: impl FnOnce(&mut Node) -> Result<T>) -> Result<T> {
    work(Graph::of_node(node)?.contents().node(node)?)
}

/// Edge data for `count` edges. Null means the default.
pub fn edge_data(data: Ptr<CUgraphEdgeData>, count: u64) -> impl Iterator<Item = [u8; 8]> {
    (0..count).map(move |index| data.offset(index).same_layout().read().unwrap_or_default())
}

pub fn cuGraphCreate(handle: Ptr<u64>, flags: u32) -> Result {
    ensure(flags == 0)?;
    handle.write_with(|| Ok(own(Graph::new())))
}

pub fn own(graph: Arc<Graph>) -> Id {
    OWNED_GRAPHS.insert(graph.id, graph)
}

pub fn cuGraphDestroy(handle: u64) -> Result {
    OWNED_GRAPHS.remove(handle).map(drop)
}

pub fn cuGraphClone(clone: Ptr<u64>, original: u64) -> Result {
    clone.write_with(|| Graph::find(original)?.duplicate().map(own))
}

pub fn cuGraphNodeFindInClone(node: Ptr<u64>, original: u64, clone: u64) -> Result {
    let found =
        Graph::find(clone)?.contents().nodes.iter().find(|(_, node)| node.original == original).map(|(&id, _)| id);
    node.write(found.filter(|_| original != 0).ok_or(Error::InvalidValue)?)
}

pub fn cuGraphAddEmptyNode(node: Ptr<u64>, graph: u64, dependencies: Ptr<u64>, count: u64) -> Result {
    add_node(node, graph, dependencies, Ptr::NULL, count, || Ok(Action::Run(Operation::Empty)))
}

pub fn cuGraphDestroyNode(node: u64) -> Result {
    Graph::of_node(node)?.remove(node)
}

pub fn cuGraphNodeGetType(node: u64, kind: Ptr<u32>) -> Result {
    with_node(node, |node| kind.write(node_type(&node.action)))
}

pub fn cuGraphNodeGetContainingGraph(node: u64, graph: Ptr<u64>) -> Result {
    graph.write(Graph::of_node(node)?.id)
}

pub fn cuGraphNodeGetLocalId(node: u64, id: Ptr<u32>) -> Result {
    with_node(node, |node| id.write(node.number))
}

pub fn cuGraphNodeGetToolsId(node: u64, id: Ptr<u64>) -> Result {
    let graph = u64::from(Graph::of_node(node)?.number);
    with_node(node, |node| id.write(graph << 32 | u64::from(node.number)))
}

pub fn cuGraphGetId(graph: u64, id: Ptr<u32>) -> Result {
    id.write(Graph::find(graph)?.number)
}

/// With no array, gives the count. Otherwise fills `count` elements, padding with zeros, and gives how many are real.
fn write_list<T: Copy + Default>(
    array: Ptr<T>,
    count: Ptr<u64>,
    capacity: u64,
    items: impl Iterator<Item = T>,
) -> Result {
    let items: Vec<T> = items.collect();
    if array.is_null() {
        return count.write(items.len() as u64);
    }
    array.write_all_if_wanted(items.iter().copied().chain(std::iter::repeat(T::default())).take(capacity as usize));
    count.write(capacity.min(items.len() as u64))
}

fn list_nodes(graph: u64, nodes: Ptr<u64>, count: Ptr<u64>, wanted: fn(&Node) -> bool) -> Result {
    let graph = Graph::find(graph)?;
    write_list(
        nodes,
        count,
        count.read()?,
        graph.contents().nodes.iter().filter(|(_, node)| wanted(node)).map(|(&id, _)| id),
    )
}

pub fn cuGraphGetNodes(graph: u64, nodes: Ptr<u64>, count: Ptr<u64>) -> Result {
    list_nodes(graph, nodes, count, |_| true)
}

pub fn cuGraphGetRootNodes(graph: u64, nodes: Ptr<u64>, count: Ptr<u64>) -> Result {
    list_nodes(graph, nodes, count, |node| node.dependencies.is_empty())
}

fn list_edges(
    graph: &Graph,
    ends: [Ptr<u64>; 2],
    data: Ptr<CUgraphEdgeData>,
    count: Ptr<u64>,
    wanted: impl Fn(Id, Id) -> bool,
) -> Result {
    let edges: Vec<_> = graph.contents().edges().filter(|&(from, to, _)| wanted(from, to)).collect();
    if ends.iter().all(|end| end.is_null()) {
        return count.write(edges.len() as u64);
    }
    Error::LossyQuery.unless(!data.is_null() || edges.iter().all(|edge| edge.2 == [0; 8]))?;
    let capacity = count.read()?;
    write_list(data.same_layout(), count, capacity, edges.iter().map(|edge| edge.2))?;
    write_list(ends[0], count, capacity, edges.iter().map(|edge| edge.0))?;
    write_list(ends[1], count, capacity, edges.iter().map(|edge| edge.1))?;
    count.write(capacity.min(edges.len() as u64))
}

pub fn cuGraphGetEdges(
    graph: u64,
    from: Ptr<u64>,
    to: Ptr<u64>,
    data: Ptr<CUgraphEdgeData>,
    count: Ptr<u64>,
) -> Result {
    ensure(from.is_null() == to.is_null())?;
    list_edges(&*Graph::find(graph)?, [from, to], data, count, |_, _| true)
}

pub fn cuGraphGetEdges_v1(graph: u64, from: Ptr<u64>, to: Ptr<u64>, count: Ptr<u64>) -> Result {
    cuGraphGetEdges(graph, from, to, Ptr::NULL, count)
}

pub fn cuGraphNodeGetDependencies(node: u64, nodes: Ptr<u64>, data: Ptr<CUgraphEdgeData>, count: Ptr<u64>) -> Result {
    list_edges(&*Graph::of_node(node)?, [nodes, Ptr::NULL], data, count, |_, to| to == node)
}

pub fn cuGraphNodeGetDependencies_v1(node: u64, nodes: Ptr<u64>, count: Ptr<u64>) -> Result {
    cuGraphNodeGetDependencies(node, nodes, Ptr::NULL, count)
}

pub fn cuGraphNodeGetDependentNodes(node: u64, nodes: Ptr<u64>, data: Ptr<CUgraphEdgeData>, count: Ptr<u64>) -> Result {
    list_edges(&*Graph::of_node(node)?, [Ptr::NULL, nodes], data, count, |from, _| from == node)
}

pub fn cuGraphNodeGetDependentNodes_v1(node: u64, nodes: Ptr<u64>, count: Ptr<u64>) -> Result {
    cuGraphNodeGetDependentNodes(node, nodes, Ptr::NULL, count)
}

fn change_edges(graph: u64, from: Ptr<u64>, to: Ptr<u64>, data: Ptr<CUgraphEdgeData>, count: u64, add: bool) -> Result {
    let ends = from.slice(count)?.iter().zip(to.slice(count)?);
    let edges: Vec<_> = ends.zip(edge_data(data, count)).map(|((&from, &to), data)| (from, to, data)).collect();
    Graph::find(graph)?.contents().change_edges(&edges, add)
}

pub fn cuGraphAddDependencies(
    graph: u64,
    from: Ptr<u64>,
    to: Ptr<u64>,
    data: Ptr<CUgraphEdgeData>,
    count: u64,
) -> Result {
    change_edges(graph, from, to, data, count, true)
}

pub fn cuGraphAddDependencies_v1(graph: u64, from: Ptr<u64>, to: Ptr<u64>, count: u64) -> Result {
    change_edges(graph, from, to, Ptr::NULL, count, true)
}

pub fn cuGraphRemoveDependencies(
    graph: u64,
    from: Ptr<u64>,
    to: Ptr<u64>,
    data: Ptr<CUgraphEdgeData>,
    count: u64,
) -> Result {
    change_edges(graph, from, to, data, count, false)
}

pub fn cuGraphRemoveDependencies_v1(graph: u64, from: Ptr<u64>, to: Ptr<u64>, count: u64) -> Result {
    change_edges(graph, from, to, Ptr::NULL, count, false)
}

pub fn cuGraphConditionalHandleCreate(handle: Ptr<u64>, graph: u64, context: u64, default: u32, flags: u32) -> Result {
    ensure(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT)?;
    handle.write_with(|| {
        Graph::find(graph)?.new_condition(&*current::context_or_current(context)?, (flags != 0).then_some(default))
    })
}

/// Draws each node with its type and, for a kernel, its name, whatever detail the flags ask for.
pub fn cuGraphDebugDotPrint(graph: u64, path: Ptr<u8>, _flags: u32) -> Result {
    const TYPES: &str =
        "KERNEL MEMCPY MEMSET HOST GRAPH EMPTY WAIT_EVENT EVENT_RECORD - - MEM_ALLOC MEM_FREE BATCH_MEM_OP CONDITIONAL";
    let (graph, mut text) = (Graph::find(graph)?, String::new());
    let contents = graph.contents();
    for (id, node) in &contents.nodes {
        let kind = TYPES.split(' ').nth(node_type(&node.action) as usize).unwrap_or_default();
        let label = match &node.action {
            Action::Run(Operation::Kernel(launch)) => {
                format!("{kind}\n{}", launch.function.kernel.name.to_string_lossy())
            }
            _ => kind.into(),
        };
        let _ = writeln!(text, "  node{id} [label={label:?}];");
    }
    text.extend(contents.edges().map(|(from, to, _)| format!("  node{from} -> node{to};\n")));
    std::fs::write(path.path()?, format!("digraph dot {{\n{text}}}\n")).map_err(|_| Error::OperatingSystem)
}

pub fn cuUserObjectCreate(
    handle: Ptr<u64>,
    argument: u64,
    destroy: Option<extern "C" fn(u64)>,
    references: u32,
    flags: u32,
) -> Result {
    ensure((references as i32) > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)?;
    handle.write_with(|| {
        let object = UserObject::new(destroy.ok_or(Error::InvalidValue)?, argument);
        Ok(USER_OBJECTS.insert(object.id, (object, Mutex::new(references))))
    })
}

pub fn cuUserObjectRetain(handle: u64, count: u32) -> Result {
    let object = USER_OBJECTS.get(handle)?;
    let mut references = object.1.lock();
    references.checked_add(count).filter(|_| count > 0).map(|sum| *references = sum).ok_or(Error::InvalidValue)
}

pub fn cuUserObjectRelease(handle: u64, count: u32) -> Result {
    let object = USER_OBJECTS.get(handle)?;
    let mut references = object.1.lock();
    *references = references.checked_sub(count).filter(|_| count > 0).ok_or(Error::InvalidValue)?;
    if *references == 0 { USER_OBJECTS.remove(handle).map(drop) } else { Ok(()) }
}

pub fn cuGraphRetainUserObject(graph: u64, handle: u64, count: u32, flags: u32) -> Result {
    ensure((1..=u16::MAX.into()).contains(&count) && flags <= CU_GRAPH_USER_OBJECT_MOVE)?;
    let (graph, object) = (Graph::find(graph)?, USER_OBJECTS.get(handle)?.0.clone());
    if flags == CU_GRAPH_USER_OBJECT_MOVE {
        cuUserObjectRelease(handle, count)?;
    }
    graph.contents().user_objects.extend(std::iter::repeat_n(object, count as usize));
    Ok(())
}

pub fn cuGraphReleaseUserObject(graph: u64, handle: u64, count: u32) -> Result {
    let graph = Graph::find(graph)?;
    let objects = &mut graph.contents().user_objects;
    ensure((1..=objects.iter().filter(|object| object.id == handle).count()).contains(&(count as usize)))?;
    objects.extract_if(.., |object| object.id == handle).take(count as usize).for_each(drop);
    Ok(())
}

pub fn cuDeviceGetGraphMemAttribute(ordinal: i32, attribute: u32, value: u64) -> Result {
    ensure(attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)?;
    super::write_attribute(value, (graph_memory(current::device(ordinal)?.ordinal, false)[attribute as usize % 2], 8))
}

pub fn cuDeviceSetGraphMemAttribute(ordinal: i32, attribute: u32, value: u64) -> Result {
    let is_mark = matches!(attribute, CU_GRAPH_MEM_ATTR_USED_MEM_HIGH | CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    ensure(is_mark && super::read_attribute::<u64>(value)? == 0)?;
    current::device(ordinal).map(|device| _ = graph_memory(device.ordinal, true))
}

/// Graph memory goes back as soon as nothing can use it, so there is none to trim.
pub fn cuDeviceGraphMemTrim(ordinal: i32) -> Result {
    current::device(ordinal).map(drop)
}
