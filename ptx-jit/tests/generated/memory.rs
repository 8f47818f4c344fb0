//! Loads, stores and atomics that no other thread can disturb.

use crate::generator::{Context, Generator, LOCAL_BYTES};
use crate::plan::{Arena, COUNTER_KIND_BYTES, COUNTER_KINDS, COUNTERS, INPUT_BYTES, Layout, Space, TICKETS};
use crate::tree::Statement;

/// Each puts an index below 5,000 into `%t0`.
const INDICES: &[&str] = &[
    "mov.u32 %t0, <%global|%thread|%x|%y|%lane|%warp|%block|%argument>;",
    "and.b32 %t0, <%r0|%r1|%c0|%c1>, <15|1023>; add.s32 %t0, %t0, <%global|%thread|%x|%lane>;",
    "mad.lo.s32 %t0, <%global|%thread|%x>, <2|3|4>, <0|1>;",
    "and.b32 %t0, <%r0|%c0>, 3; mad.lo.s32 %t0, <%x|%lane>, %t0, %y;",
    "mad.lo.s32 %t0, <%y|%row>, <%nx|16|17|40|%argument>, %x;",
    "and.b32 %t0, <%c0|%c1>, 3; mad.lo.s32 %t0, %t0, %threads, %thread;",
    "sub.s32 %t0, <1023|2000>, <%global|%x>;",
    "<shr.u32|and.b32|xor.b32|div.u32|rem.u32|div.s32|rem.s32> %t0, <%global|%thread>, <1|2|3|4|7|8|16>;",
    "add.s32 %t0, %global, <-1|1|-17>; max.s32 %t0, %t0, 0; min.s32 %t0, %t0, <30|100>;",
    "and.b32 %t0, #r, <7|255|4095>;",
    "and.b32 %t0, #r, <1|8|31|255|4095>;",
    "and.b32 %t0, %x, 127; mad.lo.s32 %t0, %t0, %argument, %y;",
];

/// One order-independent operation for each kind of counter. `%g0` is a small whole number, so sums of it are exact.
const COUNTER_UPDATES: [(&str, &str, &str); COUNTER_KINDS as usize] = [
    ("add.u32", "%t1", "$r"),
    ("add.u64", "%w1", "$q"),
    ("min.s32", "%t1", "$r"),
    ("max.u32", "%t1", "$r"),
    ("max.s64", "%w1", "$q"),
    ("or.b32", "%t1", "$r"),
    ("xor.b64", "%w1", "$q"),
    ("inc.u32", "%t1", "1000"),
    ("add.f32", "%g1", "%g0"),
    ("add.f64", "%j1", "0d3ff0000000000000"),
];

/// Each may fault, in the threads for which `%k1` is true.
const BAD_ACCESSES: &[&str] = &[
    "mad.wide.u32 %w0, %global, 4, <0|0x7000000000000000>; @%k1 st<|.global>.u32 [%w0], #r;",
    "mad.wide.u32 %w0, <%global|%block>, 4, %input; @%k1 st<|.global>.u32 [%w0], #r;",
    "mad.wide.s32 %w0, %global, -4, %scratch; @%k1 st<|.global>.u32 [%w0+-4], #r;",
    "mad.wide.u32 %w0, <%global|%block>, 8, %scratch; @%k1 <st.global.u32|red.global.add.u32> [%w0+2], #r;",
    "mov.u32 %t0, smem; mad.lo.s32 %t0, %thread, 4, %t0; @%k1 st.shared.u32 [%t0+<1|400000>], #r;",
    "@%k1 trap;",
];

/// The type and registers of a load.
fn loaded(bytes: u32) -> &'static str {
    match bytes {
        1 => "<u8|s8> <$R|$R|$H|$Q>",
        2 => "<u16 $R|s16 $R|u16 $H|s16 $Q|v2.u8 {$H, $H}>",
        4 => "<u32 $R|u32 $R|f32 $F|s32 $Q|u32 $Q|v2.u16 {$H, $H}|v4.u8 {$H, $H, $H, $H}>",
        8 => "<u64 $Q|f64 $D|v2.u32 {$R, $R}|v2.f32 {$F, $F}|v4.u16 {$H, $H, $H, $H}>",
        _ => "<v4.u32 {$R, $R, $R, $R}|v4.f32 {$F, $F, $F, $F}|v2.u64 {$Q, $Q}|v2.f64 {$D, $D}>",
    }
}

/// The type and operands of a store to `?`.
fn stored(bytes: u32) -> &'static str {
    match bytes {
        1 => "u8 ?, <#r|#h|#q>",
        2 => "<u16 ?, #r|u16 ?, $h|v2.u8 ?, {#h, #h}>",
        4 => "<u32 ?, $r|u32 ?, #r|u32 ?, #q|v2.u16 ?, {#h, #h}|v4.u8 ?, {#h, #h, #h, #h}>",
        8 => "<u64 ?, $q|v2.u32 ?, {#r, #r}|v4.u16 ?, {#h, #h, #h, #h}>",
        _ => "<v4.u32 ?, {#r, #r, #r, #r}|v2.u64 ?, {#q, #q}>",
    }
}

/// Lines that compute an address, the state space to name, and the operand.
pub struct Address {
    pub lines: String,
    pub space: &'static str,
    pub operand: String,
}

impl Generator {
    /// Lines that set `%w0` to `base + %t0 * element`, in one of the ways that compilers write it.
    fn indexed(&mut self, base: &str, element: u32) -> String {
        let shift = element.ilog2();
        let offset = match self.rng.u32(..6) {
            0 => format!("<cvt.u64.u32|cvt.s64.s32> %w0, %t0; shl.b64 %w0, %w0, {shift};"),
            1 => format!("shl.b32 %t0, %t0, {shift}; <cvt.u64.u32|cvt.s64.s32> %w0, %t0;"),
            // The index is negative in some lanes only.
            2 => format!("sub.s32 %t0, %t0, 20; mul.wide.s32 %w0, %t0, {element}; add.s64 %w0, %w0, {};", 20 * element),
            _ => format!("mul.wide.<s32|u32> %w0, %t0, {element};"),
        };
        format!("{offset} add.s64 %w0, {base}, %w0;")
    }

    /// The address `offset` bytes after element `%t0` of a space. A generic one is based on `%w0`.
    pub fn address(&mut self, space: Space, element: u32, offset: u32, generic: bool) -> Address {
        let generic = generic || self.one_in(5);
        let (lines, named) = match (space, generic) {
            (Space::Global, _) => (self.indexed("%scratch", element), ".global"),
            (Space::Shared, true) => (format!("cvta.shared.u64 %w1, smem; {}", self.indexed("%w1", element)), ""),
            (Space::Shared, false) => {
                let lines = format!("mov.u32 %t1, smem; mad.lo.s32 %t2, %t0, {element}, %t1;");
                return Address { lines, space: ".shared", operand: format!("[%t2+{offset}]") };
            }
            (Space::Local, true) if !self.in_entry && self.rng.bool() => (self.indexed("%outer", element), ""),
            (Space::Local, true) => (format!("cvta.local.u64 %w1, depot; {}", self.indexed("%w1", element)), ""),
            (Space::Local, false) => (format!("mov.u64 %w1, depot; {}", self.indexed("%w1", element)), ".local"),
        };
        Address { lines, space: if generic { "" } else { named }, operand: format!("[%w0+{offset}]") }
    }

    /// Lines that put the index of the thread's element `slot` into `%t0`.
    fn own_index(&self, arena: &Arena, slot: &str) -> String {
        let (owners, width) = (self.plan.owners(arena.space), self.plan.block[0]);
        let (owner, row) = match arena.space {
            Space::Global => ("%global", format!("mad.lo.s32 %t0, %block, {}, %row;", self.plan.threads() / width)),
            _ => ("%thread", "mov.u32 %t0, %row;".into()),
        };
        let first = match arena.layout {
            _ if arena.space == Space::Local => "mov.u32 %t0, 0;".into(),
            Layout::Consecutive => format!("mov.u32 %t0, {owner};"),
            Layout::Reversed => format!("sub.s32 %t0, {}, {owner};", owners - 1),
            Layout::Permuted(key) => format!("xor.b32 %t0, {owner}, {key};"),
            Layout::Records(stride) => format!("mul.lo.s32 %t0, {owner}, {stride};"),
            Layout::Padded(padding) => format!("{row} mad.lo.s32 %t0, %t0, {}, %x;", width + padding),
            Layout::Transposed => format!("{row} mad.lo.s32 %t0, %x, {}, %t0;", owners / width),
        };
        format!("and.b32 %t1, {slot}, {}; {first} mad.lo.s32 %t0, %t1, {}, %t0;", arena.slots - 1, arena.slot_step)
    }

    fn local_arena(element: u32) -> Arena {
        let slots = LOCAL_BYTES / element;
        Arena { space: Space::Local, offset: 0, element, layout: Layout::Consecutive, slots, slot_step: 1 }
    }

    fn any_arena(&mut self) -> Arena {
        let (chosen, element) = (self.rng.usize(..self.plan.arenas.len() + 2), self.pick(&[1, 2, 4, 4, 8, 16]));
        self.plan.arenas.get(chosen).copied().unwrap_or(Self::local_arena(element))
    }

    /// Some `bytes` within one of the thread's elements.
    fn own_address(&mut self, arena: &Arena, bytes: u32, generic: bool) -> Address {
        let offset = arena.offset + bytes * self.rng.u32(..arena.element / bytes);
        let address = self.address(arena.space, arena.element, offset, generic);
        Address { lines: format!("{} {}", self.own_index(arena, "<0|1|3|%r0|%c0|#r|#r>"), address.lines), ..address }
    }

    /// Operations on neighbouring bytes that never leave a byte.
    pub fn mix_bytes(&mut self, _: &Context) -> Option<Statement> {
        self.plain(
            "mad.lo.s32 %t0, <%y|%row>, <%nx|%argument>, %x; cvt.<s64.s32|u64.u32> %w0, %t0; add.s64 %w0, %w0, %input; \
             ld.global.u8 %t1, [%w0+<0|1|70>]; ld.global.u8 %t2, [%w0+<2|333>]; and.b32 %t4, <%r0|%r1|77>, 255; \
             <min.u32|max.s32|xor.b32|or.b32> %t3, %t1, <%t2|%t4>; setp.<lt|ge|eq|ne>.<u32|s32> %k0, %t2, <%t3|%t4>; \
             selp.b32 %t1, %t3, <%t1|%t4|255>, %k0; and.b32 %t2, %t2, 15; and.b32 %t3, %t1, 0x70; \
             add.s32 %t3, %t3, %t2; mad.lo.u32 %hash, %hash, 33, %t3; <@%k0|> mov.b32 $R, %t1;",
        )
    }

    /// A load or a store, and at times more of them through the same address.
    fn accesses(&mut self, Address { lines, space, operand }: Address, bytes: u32) -> Option<Statement> {
        let mut template = lines;
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            let volatile = if matches!(space, ".global" | ".shared") && !self.plan.ignores_warps && self.one_in(10) {
                ".volatile"
            } else {
                ""
            };
            template += &match self.rng.bool() {
                true => format!(" <||||@#p >ld{volatile}{space}.{}, {operand};", loaded(bytes)),
                false => format!(" <||@#p >st{volatile}{space}.{};", stored(bytes).replace('?', &operand)),
            };
        }
        self.plain(&template)
    }

    pub fn access_own(&mut self, _: &Context) -> Option<Statement> {
        let arena = self.any_arena();
        let bytes = if self.one_in(4) { 1 << self.rng.u32(..=arena.element.ilog2()) } else { arena.element };
        let address = self.own_address(&arena, bytes, false);
        self.accesses(address, bytes)
    }

    /// Several fields of one element, one after another.
    pub fn access_fields(&mut self, _: &Context) -> Option<Statement> {
        let (arena, bytes) = (self.any_arena(), self.pick(&[1, 2, 4, 4, 8]));
        (arena.element > bytes).then_some(())?;
        let Address { mut lines, space, operand } = self.own_address(&arena, arena.element, false);
        let (base, offset) = operand.trim_matches(['[', ']']).split_once('+')?;
        let (offset, stores) = (offset.parse::<u32>().ok()?, self.rng.bool());
        let mut fields: Vec<_> = (0..arena.element / bytes).chain([0]).collect();
        self.rng.shuffle(&mut fields);
        for field in fields.into_iter().take(self.rng.usize(2..6)) {
            let operand = format!("[{base}+{}]", offset + field * bytes);
            lines += &match stores != self.one_in(8) {
                true => format!(" st{space}.{};", stored(bytes).replace('?', &operand)),
                false => format!(" ld{space}.{}, {operand};", loaded(bytes)),
            };
        }
        self.plain(&lines)
    }

    /// Through a generic pointer whose lanes point into different spaces.
    pub fn access_either(&mut self, _: &Context) -> Option<Statement> {
        let arenas = [self.any_arena(), self.any_arena()];
        let bytes = arenas[0].element.min(arenas[1].element);
        let mut lines = String::new();
        for (arena, register) in arenas.iter().zip(["%w2", "%w3"]) {
            let address = self.own_address(arena, bytes, true);
            let base_and_offset = address.operand.trim_matches(['[', ']']).replace('+', ", ");
            lines += &format!("{} add.s64 {register}, {base_and_offset}; ", address.lines);
        }
        lines += "selp.b64 %w0, %w2, %w3, #p;";
        self.accesses(Address { lines, space: "", operand: "[%w0]".into() }, bytes)
    }

    /// Local memory at constant offsets, which a compiler may keep in registers.
    pub fn access_fixed_local(&mut self, _: &Context) -> Option<Statement> {
        let bytes = if self.one_in(8) { self.pick(&[1, 2, 4, 16]) } else { 8 };
        let operand = format!("[%w0+{}]", bytes * self.rng.u32(..32 / bytes));
        self.accesses(Address { lines: "mov.u64 %w0, fixed;".into(), space: ".local", operand }, bytes)
    }

    /// Statements that fold all of the thread's shared elements into its hash.
    pub fn hash_own_memory(&mut self) -> Vec<Statement> {
        let mut statements = Vec::new();
        for arena in self.plan.arenas.clone().iter().filter(|arena| arena.space == Space::Shared) {
            for slot in 0..arena.slots {
                let Address { lines, space, operand } = self.address(arena.space, arena.element, arena.offset, false);
                let (index, bits) = (self.own_index(arena, &slot.to_string()), 8 * arena.element.min(4));
                let load = format!("ld{space}.u{bits} %t0, {operand}; mad.lo.u32 %hash, %hash, 33, %t0;");
                statements.extend(self.plain(&format!("{index} {lines} {load}")));
            }
        }
        statements
    }

    pub fn read_input(&mut self, _: &Context) -> Option<Statement> {
        let bytes = self.pick(&[1, 2, 4, 4, 4, 8, 16]);
        let records = if bytes < 8 { self.pick(&[1, 1, 2, 3, 5]) } else { 1 };
        let (index, address) =
            (format!("{} mul.lo.s32 %t0, %t0, {records};", self.pick(INDICES)), self.indexed("%input", bytes));
        let mut template = format!("{index} {address}");
        let first = self.rng.u32(..100);
        for element in first..first + self.pick(&[1, 1, 2, 3]) {
            template += &format!(" ld<|.global|.global|.global.nc>.{}, [%w0+{}];", loaded(bytes), element * bytes);
        }
        self.plain(&template)
    }

    /// A guarded load whose inactive lanes point past an end of the input, where nothing is mapped.
    pub fn read_at_edge(&mut self, _: &Context) -> Option<Statement> {
        let bytes = self.pick(&[1, 2, 4, 4, 8, 16]);
        let (count, inside) = (INPUT_BYTES / bytes, self.rng.u32(1..40));
        let start = if self.rng.bool() { i64::from(count - inside) } else { -i64::from(inside) };
        let (load, end) = (format!("ld.global.{}, [%w0];", loaded(bytes)), self.label());
        let guarded = if self.rng.bool() { format!("@%k0 {load}") } else { format!("@!%k0 bra {end}; {load} {end}:") };
        self.plain(&format!(
            "mad.lo.s32 %t0, <%thread|%global|%x|%lane>, <1|1|1|2|3>, {start}; setp.lt.u32 %k0, %t0, {count}; \
             mad.wide.<s32|u32> %w0, %t0, {bytes}, %input; {guarded}"
        ))
    }

    /// Any atomic at all, since nobody else uses the address.
    pub fn own_atomic(&mut self, _: &Context) -> Option<Statement> {
        let arena = Some(self.any_arena()).filter(|arena| arena.element >= 4 && arena.space != Space::Local)?;
        let bytes = arena.element.min(self.pick(&[4, 4, 8]));
        let Address { lines, space, operand } = self.own_address(&arena, bytes, false);
        let (bits, kind, target) = if bytes == 4 { (32, 'r', 'R') } else { (64, 'q', 'Q') };
        let simple =
            format!("<add.u|min.s|min.u|max.s|max.u|and.b|or.b|xor.b|exch.b>{bits} ${target}, {operand}, ${kind}");
        let template = match self.rng.u32(..4) {
            0 => format!("{lines} atom{space}.cas.b{bits} ${target}, {operand}, <0|${kind}>, #{kind};"),
            1 if bytes == 4 => format!("{lines} atom{space}.<inc|dec>.u32 $R, {operand}, $r;"),
            _ => format!("{lines} atom{space}.{simple};"),
        };
        self.plain(&template)
    }

    /// Atomics on addresses that threads share, whose outcome does not depend on their order.
    pub fn counter_atomic(&mut self, _: &Context) -> Option<Statement> {
        let space = self.pick(&[Space::Global, Space::Shared]);
        if self.one_in(5) {
            let Address { lines, space, operand } = self.address(space, 4, TICKETS, false);
            let next = operand.replace(&TICKETS.to_string(), &(TICKETS + 4).to_string());
            let draw = format!("atom{space}.add.u32 %t3, {operand}, 1; mul.lo.u32 %t3, %t3, %t3;");
            return self.plain(&format!("mov.u32 %t0, 0; {lines} {draw} red{space}.add.u32 {next}, %t3;"));
        }
        let kind = self.rng.u32(..COUNTER_KINDS);
        let (operation, unused, value) = COUNTER_UPDATES[kind as usize];
        let Address { lines, space, operand } = self.address(space, 8, COUNTERS + kind * COUNTER_KIND_BYTES, false);
        let small = if value == "%g0" { "and.b32 %t3, #r, 1; cvt.rn.f32.u32 %g0, %t3; " } else { "" };
        let update = format!("<red{space}.{operation}|atom{space}.{operation} {unused},> {operand}, {value};");
        self.plain(&format!("{small}and.b32 %t0, <0|%r0|#r|#r>, 7; {lines} {update}"))
    }

    pub fn bad_access(&mut self, _: &Context) -> Option<Statement> {
        let access = BAD_ACCESSES[self.plan.fault? % BAD_ACCESSES.len()];
        let (condition, thread) = (self.condition(false), self.rng.u32(..self.plan.threads()));
        let only_one = format!("setp.eq.and.u32 %k1, %thread, {thread}, %k1;");
        self.plain(&format!("{condition} <|{only_one} >{access}"))
    }
}
