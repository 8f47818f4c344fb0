//! Statements in which threads meet: barriers, warp collectives, locks and flags.
//!
//! Barriers come in pairs, and what other threads wrote is read only between the two. That holds wherever each
//! thread's barriers are, so divergent barriers are race-free too.

use crate::generator::{Company, Context, Generator};
use crate::memory::Address;
use crate::plan::{LOCKED_TOTALS, LOCKS, MAILBOXES, Mailbox, Space};
use crate::tree::Statement;

impl Generator {
    fn barrier(&self) -> &'static str {
        // The aligned form, `bar`, needs all of a warp to come together.
        if self.plan.divergent_barriers || self.plan.threads_exit { "barrier" } else { "bar" }
    }

    /// Lines that access the word of the block's thread `%t0`. `access` has `?` for the space and `@@` for the address.
    fn mail(&mut self, space: Space, mailbox: Mailbox, access: &str) -> String {
        let in_grid = if space == Space::Global { "mad.lo.s32 %t0, %block, %threads, %t0; " } else { "" };
        let Address { lines, space, operand } = self.address(space, 4, self.plan.mailbox(space, mailbox), false);
        format!("{in_grid}{lines} {}", access.replace('?', space).replace("@@", &operand))
    }

    pub fn exchange_in_block(&mut self, context: &Context) -> Option<Statement> {
        (self.plan.divergent_barriers || context.company == Company::Block).then_some(())?;
        let (space, barrier) = (self.pick(&[Space::Shared, Space::Shared, Space::Global]), self.barrier());
        let write = self.mail(space, Mailbox::Block, "<||@#p >st?.u32 @@, #r;");
        let read = if self.one_in(4) {
            let Address { lines, space, operand } = self.address(Space::Shared, 4, 0, false);
            format!("rem.u32 %t0, <%thread|#r>, {}; {lines} ld{space}.u32 $R, {operand};", MAILBOXES / 4)
        } else {
            let other = "<add.s32 %t0, %thread, <1|32|%argument>|xor.b32 %t0, %thread, <1|16|33>|mov.u32 %t0, $r>;";
            format!("{other} rem.u32 %t0, %t0, %threads; {}", self.mail(space, Mailbox::Block, "ld?.u32 $R, @@;"))
        };
        self.plain(&format!("mov.u32 %t0, %thread; {write} {barrier}.sync 0; {read} {barrier}.sync 0;"))
    }

    pub fn count_in_block(&mut self, context: &Context) -> Option<Statement> {
        (!self.plan.divergent_barriers && !self.plan.is_closed && context.company == Company::Block).then_some(())?;
        self.plain(&format!("{}.red.<popc.u32 $R|and.pred $P|or.pred $P>, 0, <|!>#p;", self.barrier()))
    }

    pub fn exchange_in_warp(&mut self, context: &Context) -> Option<Statement> {
        self.members(context).filter(|members| members == "-1")?;
        let write = self.mail(Space::Shared, Mailbox::Warp, "st?.u32 @@, #r;");
        let read = self.mail(Space::Shared, Mailbox::Warp, "ld?.u32 $R, @@;");
        self.plain(&format!(
            "mov.u32 %t0, %thread; {write} bar.warp.sync -1; and.b32 %t0, $r, 31; xor.b32 %t0, %t0, %thread; \
             setp.lt.u32 %k0, %t0, %threads; selp.b32 %t0, %t0, %thread, %k0; {read} bar.warp.sync -1;"
        ))
    }

    /// At times copies a collective into both arms of a branch, where the copies must meet.
    fn at_one_or_two_sites(&mut self, instruction: &str) -> String {
        if self.plan.is_closed || !self.one_in(5) {
            return instruction.into();
        }
        let (condition, other, end) = (self.condition(false), self.label(), self.label());
        format!("{condition} @%k1 bra {other}; {instruction} bra {end}; {other}: {instruction} {end}:")
    }

    pub fn shuffle(&mut self, context: &Context) -> Option<Statement> {
        let members = self.members(context)?;
        let width = self.pick(&[32, 32, 32, 16, 4]);
        let (last, segment) = (width - 1, (32 - width) << 8);
        // Each mode comes with lines that put its source lane into `%t1`.
        let beyond = format!("and.b32 %t2, %t2, {}; setp.eq.u32 %k0, %t2, 0; selp.b32 %t1, %t1, %lane, %k0;", !last);
        let moved = |operation| format!("{operation}.s32 %t1, %lane, %t3; xor.b32 %t2, %t1, %lane; {beyond}");
        let (mode, clamp, source) = match self.rng.u32(..4) {
            0 => ("idx", segment | 31, format!("and.b32 %t1, %lane, {}; or.b32 %t1, %t1, %t3;", !last)),
            1 => ("bfly", segment | 31, "xor.b32 %t1, %lane, %t3;".into()),
            2 => ("down", segment | 31, moved("add")),
            _ => ("up", segment, moved("sub")),
        };
        let distance = format!("and.b32 %t3, <0|1|2|4|8|16|%r0|%c0|#r>, {last};");
        let shuffle = self.at_one_or_two_sites(&format!("shfl.sync.{mode}.b32 %t4, #r, %t3, {clamp}, {members};"));
        if members == "-1" && !self.plan.threads_exit && self.plan.threads().is_multiple_of(32) {
            return self.plain(&format!("{distance} {shuffle} mov.b32 $R, %t4;"));
        }
        // The value of a lane that takes no part is undefined.
        self.plain(&format!(
            "{distance} {shuffle} {source} mov.pred %k0, 1; vote.sync.ballot.b32 %t2, %k0, {members}; \
             shr.u32 %t2, %t2, %t1; and.b32 %t2, %t2, 1; setp.ne.u32 %k0, %t2, 0; selp.b32 $R, %t4, 0, %k0;"
        ))
    }

    pub fn vote(&mut self, context: &Context) -> Option<Statement> {
        let members = self.members(context)?;
        // Lanes may also meet in groups, each with a mask of its own.
        let groups = format!("and.b32 %t4, %lane, 24; shl.b32 %t4, 255, %t4; and.b32 %t4, %t4, {members}; ");
        let (prefix, mask) = if self.one_in(5) { (&groups[..], "%t4") } else { ("", &members[..]) };
        let (operation, operands) = self.pick(&[
            ("vote.sync.ballot.b32", "$R, <|!>#p"),
            ("vote.sync.<all|any|uni>.pred", "$P, #p"),
            ("redux.sync.<add.s32|min.s32|max.u32|and.b32|or.b32|xor.b32>", "$R, #r"),
            ("match.any.sync.b32", "$R, #r"),
            ("match.any.sync.b64", "$R, #q"),
        ]);
        let instruction = format!("{} {operands}, {mask};", self.expand(operation));
        let sites = self.at_one_or_two_sites(&instruction);
        self.plain(&format!("{prefix}{sites}"))
    }

    /// Adds to a total with plain loads and stores, under one of four spin locks.
    pub fn lock(&mut self, context: &Context) -> Option<Statement> {
        (!self.plan.is_closed && context.repeats * self.plan.threads() <= 1024).then_some(())?;
        let space = self.pick(&[Space::Global, Space::Shared]);
        let Address { lines, space, operand: lock } = self.address(space, 4, LOCKS, false);
        let (total, retry, missed) =
            (lock.replace(&LOCKS.to_string(), &LOCKED_TOTALS.to_string()), self.label(), self.label());
        let take = format!("{retry}: atom{space}.cas.b32 %t3, {lock}, 0, 1; setp.ne.u32 %k0, %t3, 0;");
        let work = format!(
            "membar.gl; ld{space}.u32 %t4, {total}; add.s32 %t4, %t4, $r; st{space}.u32 {total}, %t4; membar.gl; \
             <atom{space}.exch.b32 %t4,|st.volatile{space}.u32> {lock}, 0;"
        );
        self.plain(&format!(
            "and.b32 %t0, <0|#r|#r>, 3; {lines} {take} <@%k0 bra {retry}; {work}|@%k0 bra {missed}; {work} {missed}: @%k0 bra {retry};>"
        ))
    }

    /// Every thread raises a flag and spins on another's. For the top level of the entry, and once only.
    pub fn wait_for_neighbour(&mut self) -> Option<Statement> {
        (!self.plan.threads_exit && !self.plan.divergent_barriers && !self.plan.is_closed && self.one_in(6))
            .then_some(())?;
        let (space, spin, first) = (self.pick(&[Space::Global, Space::Shared]), self.label(), self.label());
        let wait = format!("{spin}: ld.volatile?.u32 %t3, @@; setp.eq.u32 %k0, %t3, 0; @%k0 bra {spin};");
        let wait = self.mail(space, Mailbox::Flag, &wait);
        let raise =
            self.mail(space, Mailbox::Flag, "add.s32 %t4, %t3, #r; or.b32 %t4, %t4, 1; st.volatile?.u32 @@, %t4;");
        // Threads wait for later ones, against the order in which they are likely to run.
        self.plain(&format!(
            "mov.u32 %t3, 0; add.s32 %t0, %thread, <5|32|47>; setp.ge.u32 %k0, %t0, %threads; @%k0 bra {first}; \
             {wait} {first}: mov.u32 %t0, %thread; {raise} mov.b32 $R, %t3;"
        ))
    }
}
