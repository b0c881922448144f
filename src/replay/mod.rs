//! Plays the client's side of a capture to a server, and compares the answers with the recorded ones.
//!
//! It connects only to [`ReplayOptions::upstream`], never to a host that the capture or the server names.

mod answers;
mod credentials;
pub mod junit;
mod login;
mod pace;
mod script;
mod upstream;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use answers::Answers;
use anyhow::{Context as _, Result, bail, ensure};
pub use credentials::Secrets;
use script::Script;
use wire::Connections;

use crate::analysis::diff::{self, Diff, DiffOptions, Preview, Scope};
use crate::analysis::history::Var;
use crate::capture::{Capture, CaptureWriter, Context};
use crate::crypto::Key;
use crate::decode::Settings;
use crate::export::{ExportOptions, Exported, Terms, export_with};
use crate::files::{Draft, Existing};
use crate::privacy::Unknown;
use crate::protocol::{Protocol, Switch};
use crate::record::{Body, ConnId, Header, Login, RecordRef};
use crate::wire::{BySide, Side};

#[derive(Clone)]
pub struct ReplayOptions {
    /// `HOST:PORT`.
    pub upstream: String,
    /// Its public half will do. It is not needed where the recorded logins had no RSA.
    pub server_key: Option<Key>,
    /// Each `#` becomes a random letter or digit, so that each run has a fresh account.
    pub username: String,
    pub secrets: Secrets,
    /// In place of the fixture's own revision file.
    pub protocol: Option<Arc<Protocol>>,
    /// Send no packet earlier than the recording did.
    pub realtime: bool,
    /// How long the server may take to start.
    pub wait: Duration,
    /// How much longer than in the recording an answer may take.
    pub timeout: Duration,
    pub diff: DiffOptions,
}

impl ReplayOptions {
    pub fn new(
        upstream: impl ToString,
        server_key: Option<Key>,
        username: &str,
        password: &str,
    ) -> Self {
        Self {
            upstream: upstream.to_string(),
            server_key,
            username: username.to_owned(),
            secrets: Secrets([("password".to_owned(), password.to_owned())].into()),
            protocol: None,
            realtime: false,
            wait: Duration::ZERO,
            timeout: Duration::from_secs(5),
            diff: DiffOptions::default(),
        }
    }
}

/// A finished replay. The recording of it lasts as long as this does.
pub struct Replayed {
    /// From the fixture to what the server answered.
    pub diff: Diff,
    pub recording: Capture,
    fixture: PathBuf,
    /// The variables that rules name. Their definitions must outlast a replay in which they never changed.
    ruled: Vec<Var>,
    /// Why the recording cannot take the fixture's place.
    unfit: Option<&'static str>,
    /// What the fixture does with the server's bytes that are not understood.
    unknown: Unknown,
    _folder: (tempfile::TempDir, Draft),
}

impl Replayed {
    /// Why [`Self::update`] would fail.
    pub fn cannot_update(&self) -> Option<&str> {
        self.unfit
    }

    /// Accepts the new behaviour: replaces the fixture with an export of the recording.
    pub fn update(&self, options: &ReplayOptions) -> Result<Exported> {
        if let Some(why) = self.unfit {
            bail!("{} was not updated, since {why}", self.fixture.display());
        }
        let catalog = options.diff.catalog.clone();
        // All that the client sent was in the fixture already.
        let unknown = BySide::from_fn(|from| {
            if from == Side::Client {
                Unknown::Keep
            } else {
                self.unknown
            }
        });
        let terms = Terms {
            unknown,
            existing: Existing::Update,
            defined: self.ruled.clone(),
        };
        let options = ExportOptions {
            keep_unknown: self.unknown == Unknown::Keep,
            catalog,
            ..ExportOptions::default()
        };
        export_with(&self.recording, &self.fixture, &options, terms)
    }
}

/// A refused login or a lost connection is a difference. `Err` is for a server that cannot be reached, and bad input.
pub fn replay(fixture: &Capture, options: &ReplayOptions) -> Result<Replayed> {
    let path = fixture.path();
    let outline = Outline::read(fixture, options)
        .with_context(|| format!("cannot replay {}", path.display()))?;
    let Preview {
        rules,
        clocks,
        edits,
    } = diff::preview(fixture, &options.diff)?;
    let folder = Draft::folder_in(&std::env::temp_dir())
        .context("cannot create a folder for the recording")?;
    let recording = folder.0.path().join("replay.jsonl");
    let writer = CaptureWriter::create(
        &recording,
        &Header {
            clocks,
            ..Header::new("replay", None)
        },
        false,
    )?;
    let definitions = rules.definitions().clone();
    let settings = Settings {
        protocol: Some(outline.protocol.clone()),
        definitions,
        unknown: Unknown::Keep,
        ..Settings::default()
    };
    let mut script = Script::new(
        Connections::new(
            &outline.protocol,
            Answers::new(&outline.protocol, &rules),
            settings,
            writer,
        ),
        &outline,
        options,
    )?;
    fixture.scan(|record| match edits.get(&record.seq) {
        Some(edited) => script.take(&RecordRef::parse(edited)?),
        None => script.take(record),
    })?;
    let played = script.finish()?;

    let recording = Capture::open(recording)?;
    let mut diff = diff::compare(fixture, &recording, &options.diff, Scope::Answers)?;
    diff.notes.extend(played.notes);
    let unfit = match &played.stopped {
        Some(_) => Some("the replay did not reach its end"),
        None if diff.new_findings > 0 => {
            Some("the run has a warning or an error that the fixture lacks. Mend that first")
        }
        None if diff.b.undecoded_bytes > diff.a.undecoded_bytes => {
            Some("some of the server's bytes could not be decoded")
        }
        None if fixture.header().partial => {
            Some("it is partial. Export the part again from a new recording")
        }
        None if fixture.header().source != "export" => {
            Some("it is a recording, and only exports are replaced")
        }
        None => None,
    };
    if let Some(stopped) = played.stopped {
        diff.stop_at(stopped, played.was_refused);
    }
    Ok(Replayed {
        diff,
        recording,
        fixture: path.to_owned(),
        ruled: rules.variables(),
        unfit,
        unknown: outline.unknown,
        _folder: folder,
    })
}

/// The captures in a folder and those below it, by name; or the file itself.
pub fn fixtures_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in path
        .read_dir()
        .with_context(|| format!("cannot read {}", path.display()))?
    {
        let entry = entry?;
        let is_capture = |it: &std::ffi::OsStr| it.eq_ignore_ascii_case("jsonl");
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden
            && (entry.file_type()?.is_dir() || entry.path().extension().is_some_and(is_capture))
        {
            found.extend(fixtures_in(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
}

/// What must be known of a fixture before it is played.
struct Outline {
    /// With the ciphers as they were recorded, and RSA off for our own decoder.
    protocol: Arc<Protocol>,
    /// Those to be played, by `seq`.
    logins: BTreeMap<u64, Login>,
    let_in: BTreeSet<ConnId>,
    /// Whether it holds payloads of the server that are not understood.
    unknown: Unknown,
}

impl Outline {
    fn read(fixture: &Capture, options: &ReplayOptions) -> Result<Self> {
        let (mut context, mut tries) =
            (Context::default(), BTreeMap::<ConnId, (u64, Login)>::new());
        let mut let_in = BTreeSet::new();
        let mut isaac = None;
        let mut keeps_unknown = fixture.header().keep_unknown;
        fixture.scan(|record_ref| {
            let has_bytes = record_ref.from == Some(Side::Server)
                && record_ref.payload.is_some_and(|hex| !hex.is_empty());
            keeps_unknown |= has_bytes && record_ref.fields.is_none() && !record_ref.redacted;
            if matches!(
                record_ref.kind,
                "protocol" | "login" | "login_response" | "game_start"
            ) {
                let record = record_ref.record()?;
                let conn = record_ref.conn.unwrap_or(0);
                context.apply_record(&record);
                match record.body {
                    Body::Login(login) => drop(tries.insert(conn, (record.seq, *login))),
                    Body::LoginResponse(it) if it.lets_in() => {
                        let_in.insert(conn);
                    }
                    Body::GameStart(start) => isaac = start.isaac.or(isaac),
                    _ => {}
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let last_tries: rustc_hash::FxHashMap<_, _> = tries
            .iter()
            .map(|(&conn, (_, login))| (login.kind, conn))
            .collect();
        tries.retain(|conn, (_, login)| let_in.contains(conn) || last_tries[&login.kind] == *conn);
        let (&conn, (_, first)) = tries
            .first_key_value()
            .context("it holds no decoded login. `runetap check` on the recording says why")?;
        ensure!(
            tries
                .values()
                .all(|(_, login)| login.protocol == first.protocol),
            "its logins are of several revisions. Record each in a capture of its own"
        );
        ensure!(
            options.server_key.is_some()
                || !tries
                    .values()
                    .any(|(_, login)| credentials::uses_rsa(login)),
            "its login is encrypted with RSA. Pass the server's public or private key with --server-key"
        );
        let own = context
            .protocol(conn)
            .context("its revision file is missing or damaged. Pass one with --protocol");
        let mut protocol = Protocol::clone(options.protocol.as_ref().map_or(own, Ok)?);
        let is_off = isaac == Some(false) && !first.payload.is_empty();
        protocol.login.rsa = Switch::Off;
        if options.protocol.is_none() || protocol.login.isaac == Switch::Auto {
            protocol.login.isaac = if is_off { Switch::Off } else { Switch::On };
        }
        Ok(Self {
            protocol: Arc::new(protocol),
            logins: tries.into_values().collect(),
            let_in,
            unknown: Unknown::from_flag(keeps_unknown),
        })
    }
}
