//! `seawall check`: whether policy files are usable, what they cost at worst, and what in them is probably a mistake.

use std::io::{self, Write, stdout};
use std::path::Path;

use seawall::Effect;
use seawall_config::{Config, ConfigError, Cost, OTHER_READS, OTHER_WRITES, Purpose, Warning, show_duration};
use serde_json::{Value, json};

use crate::Done;
use crate::arguments::Check;

const MOST_NAMED: usize = 5;

struct Checked<'a> {
    path: &'a Path,
    loaded: &'a Result<Config, ConfigError>,
    warnings: Vec<Warning>,
}

pub fn run(check: &Check) -> Done {
    let paths = check.paths();
    let loaded = Vec::from_iter(paths.iter().map(|path| Config::load(path, Purpose::General)));
    let (mut chain, mut files) = (Vec::new(), Vec::new());
    for (path, loaded) in paths.iter().zip(&loaded) {
        let mut warnings = Vec::new();
        match loaded {
            Ok(config) => {
                chain.push((service_of(path), config));
                warnings = [config.review(), Config::review_chain(&chain)].concat();
                warnings.sort_by_key(|warning| warning.line);
            }
            Err(_) => chain.clear(),
        }
        files.push(Checked { path, loaded, warnings });
    }
    let printed = match check.json {
        true => writeln!(stdout(), "{}", json!({"files": Vec::from_iter(files.iter().map(Checked::json))})),
        false => files.iter().try_for_each(|file| file.describe(&mut stdout().lock())),
    };
    let errors =
        Vec::from_iter(loaded.iter().filter_map(|loaded| loaded.as_ref().err()).map(|error| format!("{error:#}")));
    // The verdict comes before a reader that has left, which alone would mean success.
    match files.iter().map(|file| file.warnings.len()).sum() {
        _ if !errors.is_empty() => Err(errors.join("\n").into()),
        count @ 1.. if check.strict => Err(format!("--strict allows no warning, and found {count}").into()),
        _ => Ok(printed?),
    }
}

/// `orders` for `orders.yaml` and for `orders/seawall.yaml`.
fn service_of(path: &Path) -> &str {
    let stem = path.file_stem().filter(|stem| *stem != "seawall").or(path.parent().and_then(Path::file_name));
    stem.and_then(|stem| stem.to_str()).unwrap_or("its caller")
}

fn in_words(cost: &Cost) -> String {
    let name = match cost.operation.as_str() {
        OTHER_READS => "other reads".to_owned(),
        OTHER_WRITES => "other writes".to_owned(),
        name => format!("{name} ({})", cost.effect.as_str()),
    };
    let Cost { most_tries, amplification, most_in_flight, .. } = cost;
    let (wait, timeout) = (show_duration(cost.longest_wait), show_duration(cost.timeout));
    let tries = match (most_tries, cost.effect) {
        (1, _) => format!("1 try of {timeout}"),
        (_, Effect::Write) => {
            format!("up to {most_tries} tries of {timeout} while that is safe, {amplification} a call in an outage")
        }
        _ => format!("up to {most_tries} tries of {timeout}, {amplification} a call in an outage"),
    };
    format!("{name}: a caller waits at most {wait}; {tries}; {most_in_flight} at once")
}

impl Checked<'_> {
    fn describe(&self, out: &mut impl Write) -> io::Result<()> {
        let (Ok(config), file) = (self.loaded, self.path.display()) else { return Ok(()) };
        writeln!(out, "{file} is usable.")?;
        for costs in config.costs().chunk_by_mut(|one, next| one.dependency == next.dependency) {
            costs.sort_by_key(|cost| !seawall_config::is_declared(&cost.operation));
            writeln!(out, "  {}", costs[0].dependency)?;
            costs.iter().try_for_each(|cost| writeln!(out, "    {}", in_words(cost)))?;
        }
        if let Some(endpoints) = config.policy.dependencies.get(seawall::ENDPOINTS) {
            writeln!(out, "  endpoints: {}", Vec::from_iter(endpoints.operations.keys().cloned()).join(", "))?;
        }
        for Warning { line, code, message, mend, operations } in &self.warnings {
            writeln!(out, "{file}:{line}: warning: {message} [{code}]")?;
            match operations.split_at(operations.len().min(MOST_NAMED)) {
                ([], _) => {}
                (named, []) => writeln!(out, "  for: {}", named.join(", "))?,
                (named, rest) => writeln!(out, "  for: {}, and {} more", named.join(", "), rest.len())?,
            }
            writeln!(out, "  mend: {mend}")?;
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let problems = self.loaded.as_ref().err().map_or(&[][..], ConfigError::problems).iter();
        let errors =
            problems.map(|problem| json!({"line": problem.line(), "message": problem.message, "mend": problem.mend}));
        let warnings = self.warnings.iter().map(|Warning { line, code, message, mend, operations }| {
            json!({"line": line, "code": code, "message": message, "mend": mend, "operations": operations})
        });
        let operations = self.loaded.iter().flat_map(Config::costs).map(|cost| {
            json!({
                "dependency": cost.dependency,
                "operation": cost.operation,
                "effect": cost.effect.as_str(),
                "longestWaitMs": cost.longest_wait.as_millis() as u64,
                "timeoutMs": cost.timeout.as_millis() as u64,
                "mostTries": cost.most_tries,
                "amplification": cost.amplification,
                "mostInFlight": cost.most_in_flight,
            })
        });
        json!({
            "file": self.path.display().to_string(),
            "usable": self.loaded.is_ok(),
            "errors": Value::from_iter(errors),
            "warnings": Value::from_iter(warnings),
            "operations": Value::from_iter(operations),
        })
    }
}
