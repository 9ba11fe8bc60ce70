//! Standard output, standard error and the status line, which may all share one terminal.

use std::{
    convert::Infallible,
    fs,
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use parking_lot::{Mutex, MutexGuard};

use super::text;
use crate::{client::Link, pb::Delta};

const REDRAW: Duration = Duration::from_millis(200);
/// An outage this long is worth a line break in mid-sentence, to make room for the status.
const LONG_OUTAGE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Console(Arc<Mutex<Screen>>);

/// Where standard output goes.
#[derive(Clone, Copy, PartialEq)]
enum Sink {
    Terminal,
    File,
    /// Its reader, such as `tee`, may write to our terminal at any moment.
    Pipe,
}

struct Screen {
    sink: Sink,
    started: Instant,
    has_output: bool,
    is_mid_line: bool,
    /// The output index of the message that was printed last.
    message: Option<u32>,
    state: Option<String>,
    /// Since when the server is out of reach, and why.
    outage: Option<(Instant, String)>,
    /// Present while it is on the screen.
    status_line: Option<ProgressBar>,
}

impl Console {
    pub fn new() -> Self {
        let sink = if io::stdout().is_terminal() {
            Sink::Terminal
        } else if fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file()) {
            Sink::File
        } else {
            Sink::Pipe
        };
        Self(Arc::new(Mutex::new(Screen {
            sink,
            started: Instant::now(),
            has_output: false,
            is_mid_line: false,
            message: None,
            state: None,
            outage: None,
            status_line: None,
        })))
    }

    /// Writes to standard output: exactly `text`, unless that is a terminal.
    pub fn print(&self, text: &str) -> anyhow::Result<()> {
        let printed = self.screen().print(text);
        printed.context("cannot write to standard output")
    }

    /// Writes a piece of a message. A terminal gets an empty line between two messages.
    pub fn print_delta(&self, delta: &Delta) -> anyhow::Result<()> {
        let mut screen = self.screen();
        let last = screen.message.replace(delta.output_index);
        let gap = match (screen.sink, screen.is_mid_line) {
            _ if last.is_none_or(|index| index == delta.output_index) => "",
            (Sink::Terminal, true) => "\n\n",
            (Sink::Terminal, false) => "\n",
            _ => "",
        };
        drop(screen);
        self.print(gap)?;
        self.print(&delta.text)
    }

    pub fn is_terminal(&self) -> bool {
        self.screen().sink == Sink::Terminal
    }

    pub fn print_line(&self, line: impl std::fmt::Display) -> anyhow::Result<()> {
        self.print(&format!("{line}\n"))
    }

    /// Writes one line to standard error.
    pub fn note(&self, line: &str) {
        let mut screen = self.screen();
        screen.hide_status();
        screen.end_line();
        // With stderr gone there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}", text::one_line(line));
    }

    pub fn has_status(&self) -> bool {
        io::stderr().is_terminal()
    }

    pub fn set_state(&self, state: impl Into<String>) {
        self.screen().state = Some(state.into());
    }

    pub fn set_link(&self, link: Link<'_>) {
        let outage = &mut self.screen().outage;
        *outage = match link {
            Link::Reconnecting { cause, .. } => {
                let since = outage.take().map_or_else(Instant::now, |(since, _)| since);
                Some((since, cause.to_owned()))
            }
            Link::Restored => None,
        };
    }

    /// Keeps the status line up to date for as long as it is polled.
    pub async fn keep_status(&self) -> Infallible {
        while self.has_status() {
            tokio::time::sleep(REDRAW).await;
            self.screen().draw_status();
        }
        std::future::pending().await
    }

    /// Leaves a terminal ready for the shell's prompt.
    pub fn finish(&self) {
        let mut screen = self.screen();
        screen.hide_status();
        if screen.sink == Sink::Terminal {
            screen.end_line();
        }
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock()
    }
}

impl Screen {
    fn print(&mut self, text: &str) -> io::Result<()> {
        let shown = (self.sink == Sink::Terminal).then(|| text::harmless(text));
        let text = shown.as_deref().unwrap_or(text);
        if text.is_empty() {
            return Ok(());
        }
        if self.sink != Sink::File {
            self.hide_status();
            self.has_output = true;
            self.is_mid_line = !text.ends_with('\n');
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    }

    /// Moves a terminal's cursor past an unfinished line of output, leaving piped output as it is.
    fn end_line(&mut self) {
        if !std::mem::take(&mut self.is_mid_line) {
            return;
        }
        if self.sink == Sink::Terminal {
            let _ = writeln!(io::stdout());
        } else if io::stderr().is_terminal() {
            let _ = writeln!(io::stderr());
        }
    }

    fn draw_status(&mut self) {
        let status = match (&self.outage, &self.state) {
            (Some((_, cause)), _) => format!("reconnecting: {cause}"),
            (None, Some(state)) => state.clone(),
            (None, None) => return self.hide_status(),
        };

        // Drawing erases the cursor's line, so that line must be free of output.
        let is_line_taken = self.is_mid_line || (self.sink == Sink::Pipe && self.has_output);
        if is_line_taken {
            match &self.outage {
                Some((since, _)) if since.elapsed() >= LONG_OUTAGE => self.end_line(),
                _ => return self.hide_status(),
            }
        }

        let line = self.status_line.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{wide_msg}");
            ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        let elapsed = FormattedDuration(self.started.elapsed());
        line.set_message(format!("[{elapsed}] {}", text::one_line(&status)));
    }

    fn hide_status(&mut self) {
        if let Some(line) = self.status_line.take() {
            line.finish_and_clear();
        }
    }
}
