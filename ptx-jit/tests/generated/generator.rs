//! Writes the functions of a kernel from templates of PTX.
//!
//! In a template, `<a|b>` is a choice. `$R` is a register to write, `$r` a register or constant to read, and `#r` a
//! register to read. `r` is 32 bits, `h` 16 and `q` 64; `f` is f32, `d` f64 and `p` a predicate. `$n` is a shift count.
//! `%t0`, `%w0`, `%e0`, `%g0`, `%j0`, `%k0` and their like are temporaries of those types, dead between statements.
//!
//! Engines may differ in the bits of a NaN, so those never reach an integer or memory.

use crate::plan::{Plan, Space, pick};
use crate::tree::{Function, Kernel, Part, Statement};
use fastrand::Rng;

/// The first registers of each type hold values that are equal across the block.
const UNIFORM_REGISTERS: u32 = 2;
pub const DEEPEST_NESTING: u32 = 4;
pub const LOCAL_BYTES: u32 = 64;

const TYPES: [(char, &str, &str); 6] = [
    ('r', "b32", "0"),
    ('h', "b16", "0"),
    ('q', "b64", "0"),
    ('f', "f32", "0f00000000"),
    ('d', "f64", "0d0000000000000000"),
    ('p', "pred", "0"),
];

#[rustfmt::skip]
pub const EDGE_WORDS: &[u32] = &[
    0, 1, 2, 3, 7, 31, 32, 33, 255, 0x8000, 0xffff, 0x7fff_ffff, 0x8000_0000, 0x8000_0001, 0xffff_fff0, 0xffff_ffff,
    0x007f_ffff, 0x0080_0000, 0x3f00_0000, 0x3f80_0000, 0xbfc0_0000, 0x4f00_0000, 0x5f00_0000, 0x7f7f_ffff, 0x7f80_0000,
    0xff80_0000, 0x3ff0_0000, 0x7ff0_0000, 0x43e0_0000,
];

/// Which threads run a statement together.
#[derive(Clone, PartialEq)]
pub enum Company {
    /// All of the block that has not exited.
    Block,
    /// The lanes in this mask register that have not exited.
    Lanes(String),
    Unknown,
}

#[derive(Clone)]
pub struct Context {
    pub company: Company,
    pub depth: u32,
    /// How often a thread may run the statement.
    pub repeats: u32,
    /// Labels that any thread may jump to.
    pub escapes: Vec<String>,
}

/// Where the operands of a template come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    Any,
    /// Indices, loop counters and uniform values, whose shapes the compiler can follow.
    Regular,
    /// Uniform values, and the result goes to a uniform register.
    Uniform,
}

pub struct Callee {
    pub name: String,
    /// The company that it must be called in.
    pub needs: Company,
}

pub struct Generator {
    pub rng: Rng,
    pub plan: Plan,
    pub callees: Vec<Callee>,
    pub in_entry: bool,
    operands: Operands,
    next_target: u32,
    labels: u32,
    /// The weight of each kind of statement. Kernels leave kinds out, so that the others meet more often.
    weights: Vec<u32>,
}

type Kind = fn(&mut Generator, &Context) -> Option<Statement>;

const KINDS: &[(u32, Kind)] = &[
    (20, Generator::integer_operation),
    (8, Generator::wide_operation),
    (3, Generator::narrow_operation),
    (8, Generator::float_operation),
    (4, Generator::double_operation),
    (5, Generator::conversion),
    (4, Generator::predicate_operation),
    (8, Generator::read_input),
    (2, Generator::read_at_edge),
    (12, Generator::access_own),
    (2, Generator::access_either),
    (3, Generator::access_fixed_local),
    (2, Generator::mix_bytes),
    (1, Generator::bad_access),
    (8, Generator::branch),
    (5, Generator::counted_loop),
    (2, Generator::striding_loop),
    (2, Generator::unrolled_loop),
    (3, Generator::walking_loop),
    (3, Generator::access_fields),
    (2, Generator::tangle),
    (5, Generator::escape),
    (2, Generator::exit),
    (3, Generator::call),
    (4, Generator::exchange_in_block),
];

const KINDS_THAT_NEED_WARPS: &[(u32, Kind)] = &[
    (2, Generator::own_atomic),
    (2, Generator::counter_atomic),
    (1, Generator::count_in_block),
    (1, Generator::exchange_in_warp),
    (4, Generator::shuffle),
    (3, Generator::vote),
    (1, Generator::lock),
];

pub fn text(lines: String) -> Part {
    Part::Text(lines + "\n")
}

pub fn generate(seed: u64) -> Kernel {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::new(&mut rng);
    let kinds = KINDS.iter().chain(KINDS_THAT_NEED_WARPS.iter().filter(|_| !plan.ignores_warps));
    let mut weights: Vec<_> = kinds.map(|&(weight, _)| weight * pick(&mut rng, &[0, 1, 1, 3])).collect();
    weights[0] += 1;
    let mut generator = Generator {
        rng,
        plan,
        callees: Vec::new(),
        in_entry: false,
        operands: Operands::Any,
        next_target: 0,
        labels: 0,
        weights,
    };
    let mut functions: Vec<_> = (0..generator.pick(&[0, 0, 2, 4])).map(|_| generator.callee()).collect();
    functions.push(generator.entry());
    Kernel { plan: generator.plan, functions }
}

impl Generator {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    pub fn word(&mut self) -> u32 {
        match self.rng.u32(..3) {
            0 => self.pick(EDGE_WORDS),
            1 => self.rng.u32(..20),
            _ => self.rng.u32(..),
        }
    }

    fn constant(&mut self, kind: char) -> String {
        let real = (self.rng.f64() - 0.5) * 8.0;
        match (kind, self.rng.bool()) {
            ('r', _) => (self.word() as i32).to_string(),
            ('h', _) => (self.word() as i16).to_string(),
            ('q', true) => (self.word() as i32).to_string(),
            ('q', false) => format!("0x{:08x}{:08x}", self.word(), self.word()),
            ('f', true) => format!("0f{:08x}", self.word()),
            ('f', false) => format!("0f{:08x}", (real as f32).to_bits()),
            ('d', true) => format!("0d{:08x}{:08x}", self.word(), self.word()),
            ('d', false) => format!("0d{:016x}", real.to_bits()),
            _ => self.source(kind),
        }
    }

    fn source(&mut self, kind: char) -> String {
        let regular = self.operands == Operands::Regular;
        if kind == 'r' && self.operands != Operands::Uniform && self.one_in(if regular { 2 } else { 6 }) {
            let indices = ["%x", "%x", "%y", "%z", "%thread", "%global", "%lane", "%warp", "%c0", "%c0", "%c1", "%c2"];
            return self.pick(&indices).into();
        }
        let varying = if self.operands == Operands::Any { self.plan.registers } else { 0 };
        format!("%{kind}{}", self.rng.u32(..UNIFORM_REGISTERS + varying))
    }

    fn target(&mut self, kind: char) -> String {
        // Counting up keeps the registers of one vector apart.
        self.next_target += 1;
        match self.operands {
            Operands::Uniform => format!("%{kind}{}", self.next_target % UNIFORM_REGISTERS),
            _ => format!("%{kind}{}", UNIFORM_REGISTERS + self.next_target % self.plan.registers),
        }
    }

    pub fn expand(&mut self, template: &str) -> String {
        self.expand_with(Operands::Any, template)
    }

    pub fn expand_with(&mut self, operands: Operands, template: &str) -> String {
        let mut chosen = template.to_owned();
        while let Some(close) = chosen.find('>') {
            let open = chosen[..close].rfind('<').expect("the template's brackets match");
            let choice = self.pick(&chosen[open + 1..close].split('|').collect::<Vec<_>>()).to_owned();
            chosen.replace_range(open..=close, &choice);
        }
        (self.operands, self.next_target) = (operands, self.rng.u32(..1000));
        let (mut lines, mut characters) = (String::new(), chosen.chars());
        while let Some(character) = characters.next() {
            if !matches!(character, '$' | '#') {
                lines.push(character);
                continue;
            }
            lines += &match characters.next().expect("a letter follows") {
                'n' => self.pick(&[0, 1, 1, 2, 2, 3, 4, 5, 8, 15, 16, 24, 31, 32, 33, 63, 64]).to_string(),
                kind @ 'A'..='Z' => self.target(kind.to_ascii_lowercase()),
                kind if character == '$' && self.one_in(4) => self.constant(kind),
                kind => self.source(kind),
            };
        }
        lines
    }

    pub fn plain(&mut self, template: &str) -> Option<Statement> {
        Some(vec![text(self.expand(template))])
    }

    pub fn statements(&mut self, context: &Context, count: u32) -> Vec<Statement> {
        let mut statements = Vec::new();
        while statements.len() < count as usize {
            let mut draw = self.rng.u32(..self.weights.iter().sum::<u32>());
            let kind =
                self.weights.iter().position(|&weight| draw.checked_sub(weight).map(|rest| draw = rest).is_none());
            let kind = kind.and_then(|kind| KINDS.iter().chain(KINDS_THAT_NEED_WARPS).nth(kind));
            statements.extend(kind.expect("the draw is below the total").1(self, context));
            if self.one_in(5) {
                statements.extend(self.fold_into_hash());
            }
        }
        statements
    }

    /// The statements inside a branch or loop.
    pub fn body(&mut self, context: &Context) -> Part {
        let count = self.rng.u32(1..8 - context.depth.min(4));
        Part::Statements(self.statements(context, count))
    }

    /// Lines that put the bits of a register into `%w0`.
    fn bits_of(kind: char, register: &str) -> String {
        match kind {
            'r' => format!("cvt.u64.u32 %w0, {register};"),
            'h' => format!("cvt.u64.u16 %w0, {register};"),
            'q' => format!("mov.b64 %w0, {register};"),
            'p' => format!("selp.u64 %w0, 1, 0, {register};"),
            'f' => {
                format!("setp.nan.f32 %k0, {register}, {register}; mov.b32 %t0, {register}; ")
                    + "selp.b32 %t0, -1, %t0, %k0; cvt.u64.u32 %w0, %t0;"
            }
            _ => format!(
                "setp.nan.f64 %k0, {register}, {register}; mov.b64 %w0, {register}; selp.b64 %w0, -1, %w0, %k0;"
            ),
        }
    }

    /// Keeps a value that would otherwise be overwritten unseen.
    fn fold_into_hash(&mut self) -> Option<Statement> {
        self.operands = Operands::Any;
        let kind = self.pick(&['r', 'r', 'r', 'r', 'q', 'h', 'f', 'd', 'p']);
        let register = self.source(kind);
        if kind == 'r' {
            return self.plain(&format!("mad.lo.u32 %hash, %hash, 33, {register};"));
        }
        let bits = Self::bits_of(kind, &register);
        self.plain(&format!(
            "{bits} mov.b64 {{%t0, %t1}}, %w0; mad.lo.u32 %hash, %hash, 33, %t0; xor.b32 %hash, %hash, %t1;"
        ))
    }

    /// Stores a register in row `row` of the output.
    pub fn output(&self, row: u32, kind: char, register: &str) -> String {
        let offset = row * 8 * self.plan.owners(Space::Global);
        format!("{} st.global.u64 [%mine+{offset}], %w0;", Self::bits_of(kind, register))
    }

    fn registers(&self) -> impl Iterator<Item = (char, u32)> + use<> {
        let count = UNIFORM_REGISTERS + self.plan.registers;
        TYPES.into_iter().flat_map(move |(kind, ..)| (0..count).map(move |number| (kind, number)))
    }

    /// Gives registers values of every shape.
    fn first_values(&mut self) -> Vec<Statement> {
        let mut statements = Vec::new();
        for (kind, number) in self.registers() {
            let (_, ty, _) = TYPES.into_iter().find(|entry| entry.0 == kind).expect("the kind is listed");
            let (register, uniform) = (format!("%{kind}{number}"), number < UNIFORM_REGISTERS);
            let index = if uniform { "<%block|%argument>" } else { "<%global|%global|%thread|%x|%y|%warp>" };
            let offset = 8 * self.rng.u32(..1000);
            let template = match (kind, self.rng.u32(..4)) {
                ('p', _) => format!("setp.<lt|ge|ne>.u32 {register}, {index}, <1|2|9|40>;"),
                ('r', 0) => format!("mad.lo.s32 {register}, {index}, <1|1|2|-1|4>, {};", self.word() as i32),
                ('q', 0) => format!("mul.wide.<s32|u32> {register}, {index}, <1|4|-8>;"),
                (_, 1) => format!("mov.{ty} {register}, {};", self.constant(kind)),
                _ => format!("mad.wide.u32 %w0, {index}, 8, %input; ld.global.{ty} {register}, [%w0+{offset}];"),
            };
            statements.extend(self.plain(&template));
        }
        statements
    }

    /// Each entry is a name, and the lines that declare it and give it a value.
    fn prologue(&self, parameters: &[(&str, &str, String)]) -> Vec<(String, String)> {
        let temporaries = ".reg .b32 %t<6>; .reg .b64 %w<4>; .reg .b16 %e<4>; .reg .f32 %g<2>; .reg .f64 %j<2>; \
                           .reg .pred %k<4>;\n";
        let mut prologue = vec![(String::new(), temporaries.to_owned())];
        let mut add = |name: &str, ty: &str, lines: &str| {
            prologue.push((name.into(), format!(".reg .{ty} {name}; {lines}\n")));
        };
        for (name, ty, lines) in parameters {
            add(name, ty, lines);
        }
        let lane = if self.plan.ignores_warps { "tid.x" } else { "laneid" };
        for (name, special) in [("%x", "tid.x"), ("%y", "tid.y"), ("%z", "tid.z"), ("%lane", lane), ("%nx", "ntid.x")] {
            add(name, "b32", &format!("mov.u32 {name}, %{special};"));
        }
        let ([gx, gy, _], [_, by, bz]) = (self.plan.grid, self.plan.block);
        add("%row", "b32", "mov.u32 %t0, %ntid.y; mad.lo.s32 %row, %z, %t0, %y;");
        let flat = by * bz == 1;
        add("%thread", "b32", if flat { "mov.u32 %thread, %x;" } else { "mad.lo.s32 %thread, %row, %nx, %x;" });
        add("%threads", "b32", &format!("mul.lo.s32 %threads, %nx, {};", by * bz));
        add("%warp", "b32", "shr.u32 %warp, %thread, 5;");
        let block = format!(
            "mov.u32 %t0, %ctaid.z; mov.u32 %t1, %ctaid.y; mad.lo.s32 %t0, %t0, {gy}, %t1; \
             mov.u32 %t1, %ctaid.x; mad.lo.s32 %block, %t0, {gx}, %t1;"
        );
        add("%block", "b32", &block);
        add("%global", "b32", "mad.lo.s32 %global, %block, %threads, %thread;");
        add("%mine", "b64", "mad.wide.u32 %mine, %global, 8, %output;");
        add("%hash", "b32", "mov.u32 %hash, 0;");
        for depth in 0..=DEEPEST_NESTING {
            add(&format!("%c{depth}"), "b32", &format!("mov.u32 %c{depth}, 0;"));
            add(&format!("%limit{depth}"), "b32", "");
            add(&format!("%walk{depth}"), "b64", "");
            add(&format!("%taken{depth}"), "b32", &format!("mov.u32 %taken{depth}, -1;"));
            add(&format!("%other{depth}"), "b32", &format!("mov.u32 %other{depth}, -1;"));
        }
        for (kind, number) in self.registers() {
            let (_, ty, zero) = TYPES.into_iter().find(|entry| entry.0 == kind).expect("the kind is listed");
            add(&format!("%{kind}{number}"), ty, &format!("mov.{ty} %{kind}{number}, {zero};"));
        }
        for array in ["depot", "fixed"] {
            let stores: String =
                (0..LOCAL_BYTES).step_by(8).map(|at| format!(" st.local.u64 [{array}+{at}], {at};")).collect();
            prologue.push((array.into(), format!(".local .align 16 .b8 {array}[{LOCAL_BYTES}];{stores}\n")));
        }
        prologue
    }

    fn entry(&mut self) -> Function {
        self.in_entry = true;
        let pointer = |name: &'static str| {
            (name, "b64", format!("ld.param.u64 {name}, [{}]; cvta.to.global.u64 {name}, {name};", &name[1..]))
        };
        let argument = ("%argument", "b32", "ld.param.u32 %argument, [argument];".into());
        let mut prologue = self.prologue(&[pointer("%input"), pointer("%scratch"), pointer("%output"), argument]);
        let clear_shared = format!(
            "shl.b32 %t0, %thread, 2; mov.u32 %t1, smem; Clear: setp.ge.u32 %k0, %t0, {}; @%k0 bra Cleared; \
             add.s32 %t2, %t1, %t0; st.shared.u32 [%t2], 0; mad.lo.s32 %t0, %threads, 4, %t0; bra Clear; \
             Cleared: bar.sync 0;\n",
            self.plan.shared_bytes
        );
        prologue.push(("smem".into(), clear_shared));

        let context = Context { company: Company::Block, depth: 0, repeats: 1, escapes: Vec::new() };
        let mut statements = self.first_values();
        let count = self.pick(&[3, 8, 15, 25, 40]);
        statements.extend(self.statements(&context, count));
        statements.extend(self.wait_for_neighbour());
        statements.extend(self.statements(&context, 2));

        let mut outputs = self.hash_own_memory();
        let kept = self.pick(&[1, 1, 4]);
        for (row, (kind, number)) in (1..).zip(self.registers()) {
            if self.one_in(kept) {
                outputs.push(vec![text(self.output(row, kind, &format!("%{kind}{number}")))]);
            }
        }
        outputs.push(vec![text(self.output(0, 'r', "%hash"))]);
        let parameters = ".param .u64 input, .param .u64 scratch, .param .u64 output, .param .u32 argument";
        Function {
            name: "generated".into(),
            signature: format!(".visible .entry generated({parameters})"),
            prologue,
            body: vec![
                Part::Statements(statements),
                text("End:".into()),
                Part::Statements(outputs),
                text("ret;".into()),
            ],
        }
    }

    fn callee(&mut self) -> Function {
        let name = format!("function{}", self.callees.len());
        let needs = match self.rng.u32(..4) {
            0 => Company::Block,
            1 if !self.plan.divergent_barriers => Company::Lanes("%members".into()),
            _ => Company::Unknown,
        };
        let parameters =
            crate::control::PARAMETERS.map(|(name, ty)| (name, ty, format!("ld.param.{ty} {name}, [{}];", &name[1..])));
        let mut prologue = self.prologue(&parameters);
        prologue.insert(1, ("%argument".into(), ".reg .b32 %argument; mov.u32 %argument, 5;\n".into()));

        let escapes = if needs == Company::Unknown { vec!["End".into()] } else { Vec::new() };
        let context = Context { company: needs.clone(), depth: 1, repeats: 8, escapes };
        let callee = Callee { name: name.clone(), needs };
        let mut statements = self.first_values();
        statements.retain(|_| self.rng.u32(..self.plan.registers) < 2);
        statements.extend(self.plain("mov.b32 $R, %word; mov.b64 $Q, %wide; mov.f32 $F, %real;"));
        statements.extend(self.statements(&context, 4));
        if self.rng.bool() {
            statements.push(self.recursion(&context, &callee));
        }
        statements.extend(self.statements(&context, 3));
        self.callees.push(callee);

        let ending = self.expand(
            "End: st.param.b32 [result], %hash; st.param.b32 [result+4], #r; st.param.f64 [result+8], #d; ret;",
        );
        Function {
            signature: format!(".func {}", crate::control::prototype(&name)),
            name,
            prologue,
            body: vec![Part::Statements(statements), text(ending)],
        }
    }
}
