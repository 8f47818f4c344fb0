//! A kernel as a tree of statements, each of which can be removed without making the rest wrong.

use crate::plan::Plan;
use std::time::{Duration, Instant};

const SHRINKING_TIME: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub enum Part {
    Text(String),
    /// Each statement is a list of parts.
    Statements(Vec<Statement>),
}

pub type Statement = Vec<Part>;

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub signature: String,
    /// Lines that are written only if the rest of the function mentions their key.
    pub prologue: Vec<(String, String)>,
    pub body: Statement,
}

#[derive(Clone)]
pub struct Kernel {
    pub plan: Plan,
    /// Callees come before their callers, and the entry is last.
    pub functions: Vec<Function>,
}

fn mentions(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| !text[at + name.len()..].starts_with(|c: char| c.is_ascii_alphanumeric()))
}

fn write(parts: &[Part], text: &mut String) {
    for part in parts {
        match part {
            Part::Text(lines) => text.push_str(lines),
            Part::Statements(statements) => statements.iter().for_each(|statement| write(statement, text)),
        }
    }
}

impl Function {
    fn text(&self, callees_use_shared: bool) -> String {
        let mut text = String::new();
        write(&self.body, &mut text);
        for (key, lines) in self.prologue.iter().rev() {
            if key.is_empty() || mentions(&text, key) || (key == "smem" && callees_use_shared) {
                text.insert_str(0, lines);
            }
        }
        format!("{} {{\n{}}}\n", self.signature, text.replace("; ", ";\n").replace(": ", ":\n"))
    }
}

/// The list of statements with this number, counting outer lists before inner ones.
fn nth_list<'a>(parts: &'a mut [Part], number: &mut usize) -> Option<&'a mut Vec<Statement>> {
    parts.iter_mut().find_map(|part| {
        let Part::Statements(statements) = part else { return None };
        if *number == 0 {
            return Some(statements);
        }
        *number -= 1;
        statements.iter_mut().find_map(|statement| nth_list(statement, number))
    })
}

fn inner_statements(statement: Statement) -> impl Iterator<Item = Statement> {
    statement.into_iter().flat_map(|part| match part {
        Part::Statements(inner) => inner,
        Part::Text(_) => Vec::new(),
    })
}

impl Kernel {
    pub fn text(&self) -> String {
        let (entry, callees) = self.functions.split_last().expect("there is an entry");
        let (mut callers, mut text) = (entry.text(false), String::new());
        for function in callees.iter().rev() {
            if mentions(&callers, &function.name) {
                text.insert_str(0, &function.text(false));
                callers += &text;
            }
        }
        format!("{}{text}{}", self.plan.header(), entry.text(mentions(&text, "smem")))
    }

    fn list(&mut self, mut number: usize) -> Option<&mut Vec<Statement>> {
        self.functions.iter_mut().rev().find_map(|function| nth_list(&mut function.body, &mut number))
    }

    /// Removes runs of statements, and puts the contents of others in their place, while `fails` stays true.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        let start = Instant::now();
        let attempt = |kernel: &mut Self, number, edit: &dyn Fn(&mut Vec<Statement>)| {
            let mut candidate = kernel.clone();
            edit(candidate.list(number).expect("the list was just seen"));
            let kept = start.elapsed() < SHRINKING_TIME && fails(&candidate);
            if kept {
                *kernel = candidate;
            }
            kept
        };
        loop {
            let before = self.text().len();
            let mut number = 0;
            while let Some(mut run) = self.list(number).map(|list| list.len()) {
                while run > 0 {
                    let mut end = self.list(number).map_or(0, |list| list.len());
                    while end > 0 {
                        let first = end.saturating_sub(run);
                        let removed = attempt(&mut self, number, &|list| drop(list.drain(first..end)));
                        if !removed && run == 1 && self.list(number).is_some_and(|list| list[first].len() > 1) {
                            attempt(&mut self, number, &|list| {
                                let inner = inner_statements(list[first].clone());
                                list.splice(first..end, inner);
                            });
                        }
                        end = first;
                    }
                    run /= 2;
                }
                number += 1;
            }
            if self.text().len() == before {
                return self;
            }
        }
    }
}
