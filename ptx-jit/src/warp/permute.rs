//! Builds vectors from the elements of others, at places that are known when compiling.

use super::builder::Builder;
use crate::ir::{Cond, IntOp, Type};
use crate::jit::lir::*;

/// For each 32-bit element, a register and an index in it. `None` can be anything.
pub type Wanted = Vec<Option<(Operand, usize)>>;

fn sources_of<'a>(wanted: impl IntoIterator<Item = &'a Option<(Operand, usize)>>) -> Vec<Operand> {
    let mut sources: Vec<Operand> = wanted.into_iter().flatten().map(|&(source, _)| source).collect();
    sources.dedup();
    sources.sort_unstable_by_key(|source| source.reg());
    sources.dedup();
    sources
}

impl Builder<'_> {
    /// As [`Self::pick`] for each, but with the steps shared, as in a transposition.
    pub fn pick_all(&mut self, mut all: Vec<Wanted>) -> Vec<Operand> {
        let sources = sources_of(all.iter().flatten());
        let is_dense = all.len() > 1 && all.iter().all(|wanted| sources_of(wanted).len() > 2);
        if is_dense && self.target.permute_sources() == 2 {
            let (low, high) = sources.split_at(sources.len().div_ceil(2));
            [low, high].into_iter().filter(|half| half.len() > 1).for_each(|half| self.condense(half, &mut all));
        } else if is_dense {
            self.stagger(&sources, &mut all);
        }
        all.iter().map(|wanted| self.pick(wanted)).collect()
    }

    /// Picks by indices that count the elements of all sources.
    pub fn permute(&mut self, sources: &[Operand], indices: Operand) -> Operand {
        if sources.len() <= self.target.permute_sources() {
            return self.vector(Lop::Permute, &[&[indices], sources].concat());
        }
        let (low, high) = sources.split_at(sources.len().next_power_of_two() / 2);
        let bit = Operand::Imm((low.len() * self.target.lanes()) as i64);
        let is_high = match self.target.has_masks() {
            true => {
                let bit = self.splat(Type::B32, bit);
                self.mask(Lop::TestBits(true, Type::B32), &[indices, bit])
            }
            false => {
                let (own, bit) = (self.vector_int(IntOp::And, Type::B32, indices, bit), self.splat(Type::B32, bit));
                self.mask(Lop::VectorCompare(Cond::Eq, Type::B32), &[own, bit])
            }
        };
        let [low, high] = [low, high].map(|half| self.permute(half, indices));
        self.select(Type::B32, is_high, high, low)
    }

    /// Packs what `all` want from `sources` into vectors, so that each needs only one of those.
    fn condense(&mut self, sources: &[Operand], all: &mut [Wanted]) {
        let (mut packed, mut places) = (Vec::<Wanted>::new(), Vec::new());
        for (number, wanted) in all.iter().enumerate() {
            let needed: Vec<_> =
                (0..wanted.len()).filter(|&at| wanted[at].is_some_and(|(from, _)| sources.contains(&from))).collect();
            if !needed.is_empty() && packed.last().is_none_or(|last| last.len() + needed.len() > wanted.len()) {
                packed.push(Vec::new());
            }
            let vector = packed.len().wrapping_sub(1);
            for at in needed {
                places.push((number, at, vector, packed[vector].len()));
                packed[vector].push(wanted[at]);
            }
        }
        packed.iter_mut().for_each(|wanted| wanted.resize(self.target.lanes(), None));
        let vectors = self.pick_all(packed);
        places.into_iter().for_each(|(number, at, vector, index)| all[number][at] = Some((vectors[vector], index)));
    }

    /// Rotates each source a little further than the last, if what one vector wants then lies in different places.
    fn stagger(&mut self, sources: &[Operand], all: &mut [Wanted]) {
        let width = self.target.lanes();
        let moved = |step: usize, (from, index): (Operand, usize)| {
            let number = sources.iter().position(|&source| source == from).expect("it is a source");
            (number, (index + number * step) % width)
        };
        let works = |&step: &usize| {
            all.iter().all(|wanted| are_apart(wanted.iter().flatten().map(|&want| (want.0, moved(step, want).1))))
        };
        let Some(step) = (0..width / 2).find(works) else { return };
        let rotate = |(number, &source): (usize, &Operand)| {
            let back = width - number * step % width;
            self.pick(&(0..width).map(|at| Some((source, (at + back) % width))).collect::<Wanted>())
        };
        let rotated: Vec<_> = sources.iter().enumerate().map(rotate).collect();
        for want in all.iter_mut().flatten().flatten() {
            let (number, index) = moved(step, *want);
            *want = (rotated[number], index);
        }
    }

    pub fn pick(&mut self, wanted: &[Option<(Operand, usize)>]) -> Operand {
        let sources = sources_of(wanted);
        let in_place = |source: Operand| {
            (0..).zip(wanted).all(|(at, want)| want.is_none_or(|(from, index)| from != source || index == at))
        };
        let Some((&first, rest)) = sources.split_first() else { return self.constant(Type::B32, |_| 0) };
        let width = self.target.lanes();
        if self.target.permute_sources() == 2 && !rest.is_empty() {
            // The first step takes from two sources, and each later one adds one more.
            return (0..).zip(rest).fold(first, |so_far, (step, &source)| {
                let indices = self.constant(Type::B32, |at| match wanted[at] {
                    Some((from, index)) if from == source => (width + index) as u64,
                    Some((from, index)) if from == first && step == 0 => index as u64,
                    _ => at as u64,
                });
                self.vector(Lop::Permute, &[indices, so_far, source])
            });
        }
        if !rest.is_empty() && !sources.iter().copied().all(in_place) && are_apart(wanted.iter().flatten().copied()) {
            // Blends are cheaper than permutations, so they go first.
            let mut blended = vec![None; width];
            wanted.iter().flatten().for_each(|&want| blended[want.1] = Some(want));
            let blended = self.pick(&blended);
            return self.pick(&wanted.iter().map(|want| want.map(|(_, index)| (blended, index))).collect::<Wanted>());
        }
        let moved = |this: &mut Self, source: Operand| {
            if in_place(source) {
                return source;
            }
            let indices = this.constant(Type::B32, |at| wanted[at].map_or(0, |(_, index)| index as u64));
            this.vector(Lop::Permute, &[indices, source])
        };
        rest.iter().fold(moved(self, first), |so_far, &source| {
            let taken = (0..width).filter(|&at| wanted[at].is_some_and(|(from, _)| from == source));
            let (mask, new) = (taken.fold(0, |mask, at| mask | 1 << at), moved(self, source));
            self.select(Type::B32, Operand::Imm(mask), new, so_far)
        })
    }
}

/// Whether no two sources are wanted at the same index.
fn are_apart(mut wanted: impl Iterator<Item = (Operand, usize)>) -> bool {
    let mut owners = [None; size_of::<Constant>() / 4];
    wanted.all(|(source, index)| *owners[index].get_or_insert(source) == source)
}
