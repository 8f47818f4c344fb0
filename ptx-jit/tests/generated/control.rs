//! Branches, loops, exits and calls. Each tells its body which threads are sure to run it together.

use crate::generator::{Callee, Company, Context, DEEPEST_NESTING, Generator, Operands, text};
use crate::tree::{Part, Statement};

const MOST_REPEATS: u32 = 40;

/// What every callee takes. `%outer` points to the caller's local array, and `%levels` bounds recursion.
pub const PARAMETERS: [(&str, &str); 8] = [
    ("%input", "b64"),
    ("%scratch", "b64"),
    ("%outer", "b64"),
    ("%members", "b32"),
    ("%levels", "b32"),
    ("%word", "b32"),
    ("%wide", "b64"),
    ("%real", "f32"),
];

pub fn prototype(name: &str) -> String {
    let anonymous = |named| if name == "_" { "_" } else { named };
    let parameters = PARAMETERS.map(|(parameter, ty)| format!(".param .{ty} {}", anonymous(&parameter[1..])));
    format!("(.param .align 8 .b8 {}[16]) {name} ({})", anonymous("result"), parameters.join(", "))
}

impl Context {
    fn inside(&self, company: Company, trips: u32) -> Self {
        Self { company, depth: self.depth + 1, repeats: self.repeats * trips, escapes: self.escapes.clone() }
    }

    fn allows(&self, trips: u32) -> Option<()> {
        (self.depth < DEEPEST_NESTING && self.repeats * trips <= MOST_REPEATS).then_some(())
    }
}

impl Generator {
    /// The member mask for a collective here, if one is known.
    pub fn members(&self, context: &Context) -> Option<String> {
        match &context.company {
            _ if self.plan.divergent_barriers => None,
            Company::Block => Some("-1".into()),
            Company::Lanes(_) if self.plan.is_closed => None,
            Company::Lanes(mask) => Some(mask.clone()),
            Company::Unknown => None,
        }
    }

    fn may_stay_uniform(&mut self, context: &Context) -> bool {
        context.company == Company::Block && self.rng.bool()
    }

    /// The companies of the threads for which `%k1` is true and false, and the lines that find them.
    fn split(&mut self, context: &Context, uniform: bool, tracked: bool) -> (String, [Company; 2]) {
        match self.members(context) {
            _ if uniform => (String::new(), [Company::Block, Company::Block]),
            Some(members) if tracked && !self.plan.is_closed => {
                let [taken, other] = ["%taken", "%other"].map(|name| format!("{name}{}", context.depth));
                let ballot = "vote.sync.ballot.b32";
                let lines = format!("{ballot} {taken}, %k1, {members}; {ballot} {other}, !%k1, {members};");
                (lines, [Company::Lanes(taken), Company::Lanes(other)])
            }
            _ => (String::new(), [Company::Unknown, Company::Unknown]),
        }
    }

    pub fn branch(&mut self, context: &Context) -> Option<Statement> {
        context.allows(1)?;
        let (uniform, tracked) = (self.may_stay_uniform(context), self.one_in(3));
        let (condition, (ballots, companies)) = (self.condition(uniform), self.split(context, uniform, tracked));
        let (otherwise, end) = (self.label(), self.label());
        let [taken, other] = companies.map(|company| {
            let mut inner = context.inside(company, 1);
            if inner.company == Company::Unknown {
                inner.escapes.push(end.clone());
            }
            self.body(&inner)
        });
        let start = text(format!("{condition} {ballots} @!%k1 bra {otherwise};"));
        Some(match self.rng.u32(..5) {
            0 | 1 => vec![start, taken, text(format!("{otherwise}: {end}:"))],
            _ => vec![start, taken, text(format!("bra {end}; {otherwise}:")), other, text(format!("{end}:"))],
        })
    }

    /// A loop that runs `step` after each round and goes on while `test` sets `%k1`.
    fn repeat(&mut self, context: &Context, trips: u32, uniform: bool, [start, test, step]: [String; 3]) -> Statement {
        let [head, next, end] = [self.label(), self.label(), self.label()];
        let (company, start, test) = match self.members(context).filter(|_| !self.plan.is_closed && self.one_in(3)) {
            _ if uniform => (Company::Block, start, test),
            Some(members) => {
                let mask = format!("%taken{}", context.depth);
                let test = format!("{test} vote.sync.ballot.b32 {mask}, %k1, {mask};");
                (Company::Lanes(mask.clone()), format!("{start} mov.b32 {mask}, {members};"), test)
            }
            None => (Company::Unknown, start, test),
        };
        let mut inner = context.inside(company, trips);
        if inner.company == Company::Unknown {
            inner.escapes.extend([next.clone(), end.clone()]);
        }
        let (enter, leave) = match self.rng.u32(..3) {
            0 => (format!("{head}: {test} @!%k1 bra {end};"), format!("bra {head};")),
            1 => (format!("{test} @!%k1 bra {end}; {head}:"), format!("{test} @%k1 bra {head};")),
            _ => (format!("{head}:"), format!("{test} @%k1 bra {head};")),
        };
        vec![text(format!("{start} {enter}")), self.body(&inner), text(format!("{next}: {step} {leave} {end}:"))]
    }

    pub fn counted_loop(&mut self, context: &Context) -> Option<Statement> {
        let trips = self.pick(&[3, 3, 7]);
        context.allows(trips)?;
        let (uniform, depth) = (self.may_stay_uniform(context), context.depth);
        let operands = if uniform { Operands::Uniform } else { self.pick(&[Operands::Any, Operands::Regular]) };
        let limit = self.expand_with(operands, &format!("and.b32 %limit{depth}, <$r|#r|-1>, {trips};"));
        let start = format!("{limit} mov.u32 %c{depth}, 0;");
        let test = self.expand(&format!("setp.lt.<s32|u32> %k1, %c{depth}, %limit{depth};"));
        Some(self.repeat(context, trips, uniform, [start, test, format!("add.s32 %c{depth}, %c{depth}, 1;")]))
    }

    /// Steps an index and a pointer by the size of the warp, block or grid.
    pub fn striding_loop(&mut self, context: &Context) -> Option<Statement> {
        context.allows(4)?;
        let (depth, threads, all) = (context.depth, self.plan.threads(), self.plan.threads() * self.plan.blocks());
        let (first, stride, operand) = match self.rng.u32(..4) {
            0 => ("%lane", 32, "32".into()),
            1 => ("%thread", threads, "%threads".into()),
            2 => ("%global", all, all.to_string()),
            _ => ("%global", threads * self.plan.grid[0], "%t1".into()),
        };
        let start = format!("mov.u32 %c{depth}, {first}; mad.wide.u32 %walk{depth}, {first}, 4, %input;");
        let test = format!("setp.lt.s32 %k1, %c{depth}, {};", self.rng.u32(..4 * stride));
        let step = self.expand(&format!(
            "mov.u32 %t1, %nctaid.x; mul.lo.s32 %t1, %t1, %threads; <|mad.wide.s32 %walk{depth}, %c{depth}, 4, %input; >ld.global.u32 %t0, [%walk{depth}]; \
             mad.lo.u32 %hash, %hash, 33, %t0; add.s32 %c{depth}, %c{depth}, {operand}; \
             mad.wide.u32 %walk{depth}, {operand}, 4, %walk{depth};"
        ));
        Some(self.repeat(context, 4, false, [start, test, step]))
    }

    /// Each thread goes along its own stretch of the input, and looks up what it finds there.
    pub fn walking_loop(&mut self, context: &Context) -> Option<Statement> {
        context.allows(7)?;
        let (index, limit, walk) =
            (format!("%c{}", context.depth), format!("%limit{}", context.depth), format!("%walk{}", context.depth));
        let start = self.expand(&format!(
            "and.b32 {limit}, #r, 7; and.b32 {index}, #r, 1023; add.s32 {limit}, {limit}, {index}; \
             mad.wide.u32 {walk}, {index}, 4, %input;"
        ));
        let look_up = "and.b32 %t0, %t0, 4095; mad.wide.u32 %w0, %t0, 4, %input; ld.global.u32 %t0, [%w0];";
        let step = self.expand(&format!(
            "<|mad.wide.s32 {walk}, {index}, 4, %input; >ld.global.u32 %t0, [{walk}]; {look_up} {look_up} {look_up} \
             mad.lo.u32 %hash, %hash, 33, %t0; add.s32 {index}, {index}, 1; add.s64 {walk}, {walk}, 4;"
        ));
        Some(self.repeat(context, 7, false, [start, format!("setp.lt.s32 %k1, {index}, {limit};"), step]))
    }

    /// A loop as compilers unroll it: single turns for the remainder, then four at a time.
    pub fn unrolled_loop(&mut self, context: &Context) -> Option<Statement> {
        context.allows(4)?;
        let (first, shift) = self.pick(&[("%lane", 5), ("%thread", 7), ("%x", 4), ("%global", 3)]);
        let (index, left, walk) =
            (format!("%c{}", context.depth), format!("%limit{}", context.depth), format!("%walk{}", context.depth));
        let (step, bound, [single, joined, main, end]) =
            (1 << shift, self.rng.u32(..12 << shift), [(); 4].map(|()| self.label()));
        let address =
            self.pick(&[format!("mad.wide.s32 {walk}, {index}, 4, %input;"), String::new()].each_ref()).clone();
        let turn = format!(
            "{address} ld.global.u32 %t0, [{walk}]; mad.lo.u32 %hash, %hash, 33, %t0; add.s32 {index}, {index}, {step}; add.s64 {walk}, {walk}, {};",
            4 * step
        );
        let start = self.expand(&format!(
"mov.u32 {index}, {first}; mad.wide.u32 {walk}, {first}, 4, %input; sub.s32 {left}, {bound}, {first}; \
             shr.s32 {left}, {left}, {shift}; and.b32 {left}, <{left}|{left}|#r>, 3; setp.eq.u32 %k0, {left}, 0; @%k0 bra {joined}; \
             {single}: {turn} sub.s32 {left}, {left}, 1; setp.ne.u32 %k0, {left}, 0; @%k0 bra {single}; \
             {joined}: setp.ge.s32 %k0, {index}, {bound}; @%k0 bra {end}; {main}: {}", turn.repeat(4)
));
        let body = self.body(&context.inside(Company::Unknown, 4));
        Some(vec![text(start), body, text(format!("setp.lt.s32 %k0, {index}, {bound}; @%k0 bra {main}; {end}:"))])
    }

    /// Lines that go to one of `labels`.
    fn dispatch(&mut self, uniform: bool, labels: &[String]) -> String {
        let mut any = || labels[self.rng.usize(..labels.len())].clone();
        let targets = [any(), any(), any(), any()];
        if self.one_in(4) {
            let (table, operands) = (self.label(), if uniform { Operands::Uniform } else { Operands::Any });
            let index = self.expand_with(operands, "and.b32 %t0, #r, 3;");
            return format!("{index} {table}: .branchtargets {}; brx.idx %t0, {table};", targets.join(", "));
        }
        format!("{} @%k1 bra {}; bra {};", self.condition(uniform), targets[0], targets[1])
    }

    /// Blocks that jump to each other at will until their fuel is spent, which makes irreducible loops.
    pub fn tangle(&mut self, context: &Context) -> Option<Statement> {
        context.allows(5)?;
        let (uniform, depth, end) = (self.may_stay_uniform(context), context.depth, self.label());
        let labels: Vec<_> = (0..self.rng.u32(2..5)).map(|_| self.label()).collect();
        let inner = context.inside(if uniform { Company::Block } else { Company::Unknown }, 5);
        let mut parts = vec![text(format!("mov.u32 %c{depth}, 0; {}", self.dispatch(uniform, &labels)))];
        for label in &labels {
            let spend = format!("add.s32 %c{depth}, %c{depth}, 1; setp.gt.u32 %k0, %c{depth}, 5; @%k0 bra {end};");
            let count = self.rng.u32(1..4);
            let body = Part::Statements(self.statements(&inner, count));
            let leave =
                if self.one_in(3) { format!("{} @%k1 bra {end}; ", self.condition(uniform)) } else { String::new() };
            parts.extend([text(format!("{label}: {spend}")), body, text(leave + &self.dispatch(uniform, &labels))]);
        }
        parts.push(text(format!("{end}:")));
        Some(parts)
    }

    /// A `break`, `continue`, early return or jump out of several levels.
    pub fn escape(&mut self, context: &Context) -> Option<Statement> {
        let (target, condition) = (self.rng.choice(&context.escapes)?, self.condition(false));
        self.plain(&format!("{condition} @%k1 bra {target};"))
    }

    pub fn exit(&mut self, _: &Context) -> Option<Statement> {
        self.plan.threads_exit.then_some(())?;
        let (first, second, stay) = (self.condition(false), self.condition(false), self.label());
        let leave = match self.in_entry {
            true => format!("<|{} ><ret|exit|bra End>;", self.output(0, 'r', "%hash")),
            false => "exit;".into(),
        };
        self.plain(&format!("{first} @!%k1 bra {stay}; <|{second} @!%k1 bra {stay}; >{leave} {stay}:"))
    }

    /// `target` and `after` stand before and after the list of arguments.
    fn call_lines(&mut self, context: &Context, target: &str, after: &str, levels: &str) -> String {
        let members = self.members(context).unwrap_or("0".into());
        let values = ["%input", "%scratch", "%w1", &members, levels, "$r", "$q", "#f"];
        let mut lines = "{ cvta.local.u64 %w1, depot;".to_owned();
        for (number, ((_, ty), value)) in PARAMETERS.into_iter().zip(values).enumerate() {
            lines += &format!(" .param .{ty} a{number}; st.param.{ty} [a{number}], {value};");
        }
        self.expand(&format!(
            "{lines} .param .align 8 .b8 out[16]; call (out), {target}, (a0, a1, a2, a3, a4, a5, a6, a7){after}; \
             ld.param.b32 %t0, [out]; xor.b32 %hash, %hash, %t0; ld.param.b32 $R, [out+4]; ld.param.f64 $D, [out+8]; }}"
        ))
    }

    pub fn call(&mut self, context: &Context) -> Option<Statement> {
        (context.repeats <= 8 && (self.in_entry || self.one_in(3))).then_some(())?;
        let callable = |callee: &&Callee| match callee.needs {
            Company::Block => context.company == Company::Block,
            Company::Lanes(_) => self.members(context).is_some(),
            Company::Unknown => true,
        };
        let candidates: Vec<_> =
            self.callees.iter().filter(callable).map(|c| (c.name.clone(), c.needs.clone())).collect();
        let ((first, first_needs), (second, second_needs)) =
            (self.rng.choice(&candidates)?, self.rng.choice(&candidates)?);
        let operands = if *first_needs == Company::Block { Operands::Uniform } else { Operands::Any };
        let levels = self.expand_with(operands, if self.in_entry { "and.b32 %t3, $r, 3;" } else { "mov.u32 %t3, 0;" });
        if [first_needs, second_needs] == [&Company::Unknown; 2] && self.one_in(3) {
            let kind = self.label();
            let choose =
                self.expand(&format!("mov.u64 %w2, {first}; mov.u64 %w3, {second}; selp.b64 %w0, %w2, %w3, #p;"));
            let call = self.call_lines(context, "%w0", &format!(", {kind}"), "%t3");
            return Some(vec![text(format!("{levels} {choose} {kind}: .callprototype {}; {call}", prototype("_")))]);
        }
        Some(vec![text(format!("{levels} {}", self.call_lines(context, first, "", "%t3")))])
    }

    pub fn recursion(&mut self, context: &Context, callee: &Callee) -> Statement {
        let (ballots, [company, _]) = self.split(context, callee.needs == Company::Block, true);
        let (call, end) = (self.call_lines(&context.inside(company, 1), &callee.name, "", "%t3"), self.label());
        let test = format!("setp.ne.u32 %k1, %levels, 0; {ballots} @!%k1 bra {end};");
        vec![text(format!("{test} sub.s32 %t3, %levels, 1; {call} {end}:"))]
    }
}
