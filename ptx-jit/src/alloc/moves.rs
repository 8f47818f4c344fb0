//! Orders moves that are meant to happen at once.

use super::{Move, Place};
use crate::jit::lir::Class;
use rustc_hash::FxHashMap;

/// No two moves may have the same destination. `spare` names a free place of a class, which breaks cycles.
pub fn sequence(mut moves: Vec<Move>, spare: impl Fn(Class) -> Place, mut emit: impl FnMut(Move)) {
    moves.retain(|step| step.to != step.from);
    if moves.len() < 2 {
        return moves.into_iter().for_each(emit);
    }
    let mut readers = FxHashMap::<Place, usize>::default();
    moves.iter().for_each(|step| *readers.entry(step.from).or_default() += 1);
    let mut writers: FxHashMap<Place, Move> = moves.iter().map(|step| (step.to, *step)).collect();
    for step in &moves {
        // Each move that is done may free its source for the move that overwrites it.
        let mut place = step.to;
        while readers.get(&place).is_none_or(|&count| count == 0)
            && let Some(ready) = writers.remove(&place)
        {
            emit(ready);
            readers.entry(ready.from).and_modify(|count| *count -= 1);
            place = ready.from;
        }
    }
    for step in &moves {
        let Some(last) = writers.remove(&step.to) else { continue };
        emit(Move { to: spare(last.class), ..last });
        let mut place = last.from;
        while let Some(next) = writers.remove(&place) {
            emit(next);
            place = next.from;
        }
        emit(Move { from: spare(last.class), ..last });
    }
}
