use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::diff::{Comparing, write_rules};
use super::{Outcome, stdout, warn_if_torn};
use crate::analysis::describe::count;
use crate::analysis::diff::Kind;
use crate::capture::Capture;
use crate::client;
use crate::crypto::KeyFile;
use crate::files::{self, Access, Existing};
use crate::replay::junit::{self, Case, Verdict};
use crate::replay::{ReplayOptions, Secrets, fixtures_in, replay};
use crate::wire::text::printable;

const NEW_FINDINGS: &str = "The run has a warning or an error that the fixture lacks. Keep it with --capture FILE, and see `runetap check FILE`.";
const MAX_SECONDS: f64 = 86_400.0;

/// Play the client's side of captures to a server, and print what differs in the answers
#[derive(clap::Args)]
#[command(
    after_help = "The password comes from RUNETAP_PASSWORD, or a prompt. RUNETAP_JS5_TOKEN, \
RUNETAP_SITE_SETTINGS and RUNETAP_ONE_TIME_CODE give the other secrets of a login, for a server that checks them.

Examples:
  runetap replay quest.jsonl --upstream 127.0.0.1:43595 --server-key server/rsa.pem --username 'test######'
  runetap replay tests/fixtures --wait 60 --junit results.xml"
)]
pub struct Args {
    /// Exports or captures, or folders of them
    #[arg(required = true, value_name = "CAPTURE")]
    fixtures: Vec<PathBuf>,
    /// The server. No other host is ever contacted
    #[arg(long, value_name = "HOST:PORT")]
    upstream: String,
    /// The server's public or private RSA key
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,
    /// The account to log in with. Each # becomes a random letter or digit, for a fresh account in each run
    #[arg(long, value_name = "NAME")]
    username: String,
    /// A built-in revision, a revision file, or a client jar [default: the one in the capture]
    #[arg(long, value_name = "NAME|FILE")]
    protocol: Option<String>,
    /// Keep the recorded timing, instead of going on as soon as the server has answered
    #[arg(long)]
    realtime: bool,
    /// How long the server may take to start
    #[arg(long, value_name = "SECS", default_value = "0", value_parser = seconds)]
    wait: Duration,
    /// How much longer than in the recording an answer may take
    #[arg(long, value_name = "SECS", default_value = "5", value_parser = seconds)]
    timeout: Duration,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Accept the new behaviour: replace each fixture that differs
    #[arg(long, conflicts_with = "write_rules")]
    update: bool,
    /// Keep the recording of the replay, to look at with `view`
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Replace the files of --junit and --capture, and add to that of --write-rules
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    comparing: Comparing,
}

fn seconds(text: &str) -> Result<Duration> {
    let number = text
        .trim()
        .trim_end_matches('s')
        .parse()
        .ok()
        .filter(|it| (0.0..=MAX_SECONDS).contains(it));
    number
        .map(Duration::from_secs_f64)
        .with_context(|| format!("give a number of seconds from 0 to {MAX_SECONDS}"))
}

impl Args {
    fn options(&self) -> Result<ReplayOptions> {
        let plain = !self.username.trim().is_empty() && !self.username.contains(char::is_control);
        ensure!(plain, "--username needs a name, such as 'test######'");
        ensure!(!self.timeout.is_zero(), "--timeout must be more than 0");
        let key = self
            .server_key
            .as_ref()
            .map(KeyFile::load)
            .transpose()?
            .and_then(|file| file.keys().first().cloned());
        let protocol = self
            .protocol
            .as_deref()
            .map(client::load_protocol)
            .transpose()?;
        let diff = self.comparing.options()?;
        let from_env = |name: &str| {
            Some((
                name.to_owned(),
                std::env::var(format!("RUNETAP_{}", name.to_uppercase())).ok()?,
            ))
        };
        let mut secrets = Secrets(Secrets::FIELDS.into_iter().filter_map(from_env).collect());
        if !secrets.0.contains_key("password") {
            ensure!(
                io::stdin().is_terminal(),
                "set RUNETAP_PASSWORD, since there is no terminal to ask for the password"
            );
            secrets
                .0
                .insert("password".into(), rpassword::prompt_password("Password: ")?);
        }
        let realtime = self.realtime;
        let wait = self.wait;
        let timeout = self.timeout;
        let options = ReplayOptions::new(&self.upstream, key, self.username.trim(), "");
        Ok(ReplayOptions {
            secrets,
            protocol,
            realtime,
            wait,
            timeout,
            diff,
            ..options
        })
    }

    /// Gives the verdict, a line about it, and the report.
    fn play(&self, path: &Path, options: &ReplayOptions) -> Result<(Verdict, String, String)> {
        let fixture = Capture::open(path)?;
        let replayed = replay(&fixture, options)?;
        warn_if_torn(&fixture);
        if let Some(copy) = &self.capture {
            let mut recording = std::fs::File::open(replayed.recording.path())?;
            files::write(
                copy,
                Access::Owner,
                Existing::from_flag(self.force),
                |file| Ok(io::copy(&mut recording, file)?),
            )?;
        }
        let diff = &replayed.diff;
        let ended = diff
            .differences
            .iter()
            .all(|it| !matches!(it.kind, Kind::Refused | Kind::Stopped));
        let (passed, next) = match replayed.cannot_update() {
            _ if diff.new_findings > 0 && !self.update => (false, NEW_FINDINGS.into()),
            _ if self.comparing.write_rules && ended => (
                diff.is_same() || !diff.rules.is_empty(),
                write_rules(diff, path, self.force)?,
            ),
            _ if diff.is_same() => (true, String::new()),
            _ if !ended && !self.update => (false, String::new()),
            None if !ended => (false, String::new()),
            Some(why) if self.update => (false, format!("It was not updated, since {why}.")),
            None if self.update => (true, format!("Updated. {}", replayed.update(options)?)),
            _ => (
                false,
                "If this is right, pass --update. If it varies by itself, pass --write-rules."
                    .into(),
            ),
        };
        let verdict = if passed {
            Verdict::Passed
        } else {
            Verdict::Failed
        };
        let first = diff
            .differences
            .first()
            .and_then(|it| it.to_string().lines().next().map(str::to_owned));
        Ok((
            verdict,
            first.unwrap_or_else(|| diff.summary()),
            format!("{diff}\n{next}").trim_end().to_owned(),
        ))
    }
}

pub fn run(args: Args) -> Result<Outcome> {
    let paths = args
        .fixtures
        .iter()
        .map(|path| fixtures_in(path))
        .collect::<Result<Vec<_>>>()?
        .concat();
    ensure!(
        !paths.is_empty(),
        "there is no .jsonl file in {}. Make one with `runetap export`",
        args.fixtures[0].display()
    );
    ensure!(
        paths.len() == 1 || args.capture.is_none(),
        "--capture keeps the recording of one fixture, so name only one"
    );
    ensure!(
        args.junit.is_none() || args.junit != args.capture,
        "--junit and --capture name the same file"
    );
    let mut options = args.options()?;
    for output in args.junit.iter().chain(&args.capture) {
        paths
            .iter()
            .try_for_each(|fixture| files::refuse_same(fixture, output))?;
        files::check_output(output, Existing::from_flag(args.force))?;
    }
    let mut out = stdout();
    let mut cases = Vec::new();
    let mut first_error = None;
    let began = Instant::now();
    for path in &paths {
        let name = printable(&path.display().to_string()).into_owned();
        let started = Instant::now();
        options.wait = args.wait.saturating_sub(began.elapsed());
        let (verdict, message, report) = args.play(path, &options).unwrap_or_else(|error| {
            let message = format!("{error:#}")
                .lines()
                .map(printable)
                .collect::<Vec<_>>()
                .join("\n");
            first_error.get_or_insert(error);
            (Verdict::Error, message.clone(), message)
        });
        let word = ["ok", "FAILED", "ERROR"][verdict as usize];
        let time = started.elapsed();
        if paths.len() > 1 || verdict != Verdict::Error {
            writeln!(out, "{word} {name} ({:.1} s)", time.as_secs_f32())?;
            report
                .lines()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
            out.flush()?;
        }
        cases.push(Case {
            name,
            time,
            verdict,
            message,
            report,
        });
    }
    if let Some(path) = &args.junit {
        files::write(
            path,
            Access::Anyone,
            Existing::from_flag(args.force),
            |file| Ok(junit::write(file, &cases)?),
        )?;
    }
    let passed = cases
        .iter()
        .filter(|case| case.verdict == Verdict::Passed)
        .count();
    if paths.len() > 1 {
        writeln!(out, "{passed} of {} passed.", count(cases.len(), "fixture"))?;
        out.flush()?;
    }
    first_error.map_or(
        Ok(if passed == cases.len() {
            Outcome::Success
        } else {
            Outcome::Found
        }),
        Err,
    )
}
