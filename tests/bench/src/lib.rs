//! What both benchmark programs share: samples, and the lines that show them.

use std::fmt;
use std::time::{Duration, Instant};

/// Repeated measurements of one thing.
#[derive(Debug, Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// Measures `times` times.
    pub fn of(times: usize, measure: impl FnMut(usize) -> f64) -> Self {
        Self((0..times).map(measure).collect())
    }

    fn sorted(&self) -> Vec<f64> {
        let mut values = self.0.clone();
        values.sort_by(f64::total_cmp);
        values
    }

    /// The middle one.
    pub fn median(&self) -> f64 {
        self.sorted()[self.0.len() / 2]
    }
}

/// `median (least to most)`
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sorted = self.sorted();
        let digits = if sorted.iter().all(|value| value.fract() == 0.0) {
            0
        } else if self.median() < 1.0 {
            2
        } else {
            1
        };
        let (median, least, most) = (self.median(), sorted[0], sorted[sorted.len() - 1]);
        f.pad(&if least == most {
            format!("{median:.digits$}")
        } else {
            format!("{median:.digits$} ({least:.digits$} to {most:.digits$})")
        })
    }
}

/// A duration in milliseconds.
pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// How long `work` takes, in milliseconds.
pub fn time(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    ms(started.elapsed())
}

/// Starts a table whose rows compare ibmcast with `baseline`.
pub fn heading(title: &str, baseline: &str) {
    println!("\n{title}\n  {:<48}{baseline:<28}{:<28}ratio", "", "ibmcast");
}

/// One comparison. The ratio is ibmcast's median over the baseline's.
pub fn compare(label: &str, baseline: &Samples, ours: &Samples) {
    let ratio = ours.median() / baseline.median();
    let ratio = if ratio.is_finite() { format!("{ratio:.2}") } else { "-".into() };
    println!("  {label:<48}{baseline:<28}{ours:<28}{ratio}");
}

/// One figure that has no baseline.
pub fn figure(label: &str, ours: impl fmt::Display) {
    println!("  {label:<48}{:<28}{ours}", "");
}

/// Runs the benchmarks whose names are among the arguments, or all if there are none.
pub fn run_chosen(benchmarks: &[(&str, fn())]) {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    for (name, benchmark) in benchmarks {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            benchmark();
        }
    }
}
