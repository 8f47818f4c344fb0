//! Markdown tables, printed a row at a time so that a long run shows its progress.

pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub fn new(title: &str, first_width: usize, headings: &[&str]) -> Self {
        let mut widths: Vec<_> = headings.iter().map(|heading| heading.chars().count().max(7)).collect();
        widths[0] = first_width;
        let rule: Vec<_> = widths[1..].iter().map(|width| format!("{}:", "-".repeat(width - 1))).collect();
        let table = Self { widths };
        println!("\n{title}\n");
        table.line(headings[0], &headings[1..]);
        table.line(&"-".repeat(first_width), &rule);
        table
    }

    pub fn row(&self, name: &str, figures: &[Option<f64>]) {
        self.line(name, &figures.iter().copied().map(number).collect::<Vec<_>>());
    }

    fn line(&self, first: &str, rest: &[impl AsRef<str>]) {
        print!("| {first:0$} |", self.widths[0]);
        rest.iter().zip(&self.widths[1..]).for_each(|(cell, width)| print!(" {:>width$} |", cell.as_ref()));
        println!();
    }
}

/// About three significant digits, or a dash.
pub fn number(figure: Option<f64>) -> String {
    match figure {
        None => "-".into(),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..100.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

pub fn ratio(numerator: Option<f64>, denominator: Option<f64>) -> Option<f64> {
    Some(numerator? / denominator?)
}

pub fn least(figures: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    figures.into_iter().flatten().reduce(f64::min)
}

pub fn geometric_mean(figures: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let logarithms: Vec<_> = figures.into_iter().flatten().map(f64::ln).collect();
    (!logarithms.is_empty()).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

pub fn milliseconds(microseconds: Option<f64>) -> Option<f64> {
    microseconds.map(|value| value / 1000.0)
}
