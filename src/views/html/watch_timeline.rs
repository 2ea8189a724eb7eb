//! Draws a watched program's calls from top to bottom, with a column for each thread and for each stream.
//!
//! A call is a dot on its thread, joined to a square on its stream if it has one. Rows are evenly spaced, and each
//! gives its time in words. A report keeps only some of the calls, so each run of missing ones gets a row that says so.

use std::collections::HashMap;

use itertools::Itertools;
use maud::{Markup, html};

use super::tone::Tone;
use super::widgets::{Limited, MAX_ROWS, clipped, limit_to, omission_note};
use crate::text::{counted, with_commas};
use crate::watch::{Severity, TimelineCall, WatchReport};

/// The most columns for threads, and for streams. Any further ones share the last column.
const MAX_COLUMNS: usize = 12;
/// The most characters of a column's name. It fits a process's ID with the default stream of a context.
const MAX_HEADING_CHARS: usize = 56;
const MAX_LOCATION_CHARS: usize = 80;
/// The room in a row for a rule's name, and for the signs between the row's parts.
const RULE_CHARS: usize = 32;

// These are in pixels.
const ROW_HEIGHT: usize = 18;
const COLUMN_WIDTH: usize = 22;
const HEADING_HEIGHT_PER_CHAR: usize = 5;
const CHAR_WIDTH: usize = 8;

pub fn tone_of(severity: Severity) -> Tone {
    match severity {
        Severity::Error => Tone::Fail,
        Severity::Warning => Tone::Doubt,
    }
}

/// The calls of a report that are drawn.
pub struct Timeline<'a> {
    calls: Limited<&'a TimelineCall>,
    calls_seen: u64,
    /// The tone and the rule of the worst finding at a call, by the call's number.
    marks: HashMap<u64, (Tone, &'a str)>,
    has_several_processes: bool,
}

enum Row<'a> {
    Call(&'a TimelineCall),
    /// This many calls are left out here.
    Gap(u64),
}

/// The columns of the threads, or those of the streams.
struct Columns {
    names: Vec<String>,
    /// Where the first one is.
    left: usize,
}

/// Where the parts of a row lie, from left to right.
struct Layout {
    /// The right edge of a call's number.
    number_end: usize,
    /// The right edge of its time.
    time_end: usize,
    threads: Columns,
    streams: Columns,
}

impl Columns {
    fn new(names: impl Iterator<Item = String>, left: usize) -> Columns {
        let mut names = names.unique().collect_vec();
        if names.len() > MAX_COLUMNS {
            let others = format!("{} others", names.len() - (MAX_COLUMNS - 1));
            names.splice(MAX_COLUMNS - 1.., [others]);
        }
        Columns { names, left }
    }

    fn x_of(&self, name: &str) -> usize {
        let index = self.names.iter().position(|known| known == name).unwrap_or(MAX_COLUMNS - 1);
        self.left + index * COLUMN_WIDTH
    }

    fn right(&self) -> usize {
        self.left + self.names.len() * COLUMN_WIDTH
    }

    fn draw(&self, top: usize, bottom: usize) -> Markup {
        html! {
            @for name in &self.names {
                @let x = self.x_of(name);
                line.column x1=(x) x2=(x) y1=(top) y2=(bottom) {}
                text transform=(format!("translate({x} {}) rotate(-40)", top - 4)) {
                    (clipped_in_middle(name, MAX_HEADING_CHARS))
                    title { (name) }
                }
            }
        }
    }
}

impl<'a> Timeline<'a> {
    pub fn new(report: &'a WatchReport) -> Timeline<'a> {
        let findings = report.findings.iter().map(|finding| (finding, tone_of(finding.severity)));
        let suppressed = report.suppressed.iter().map(|finding| (finding, Tone::Waived));
        let mut marks = HashMap::new();
        for (finding, tone) in findings.chain(suppressed) {
            marks.entry(finding.call_number).or_insert((tone, finding.rule.as_str()));
        }
        let calls = report.timeline.iter().sorted_by_key(|call| call.number).unique_by(|call| call.number).collect();
        Timeline {
            calls: limit_to(calls, MAX_ROWS, |call| marks.contains_key(&call.number)),
            calls_seen: report.calls_seen,
            marks,
            has_several_processes: !report.timeline.iter().map(|call| call.pid).all_equal(),
        }
    }

    /// The ID of the row of a finding's call, if that call is drawn.
    pub fn id_of(&self, number: u64) -> Option<String> {
        let is_drawn = self.calls.items.binary_search_by_key(&number, |call| call.number).is_ok();
        (is_drawn && self.marks.contains_key(&number)).then(|| format!("call-{number}"))
    }

    /// The drawing, or nothing if there is no call.
    pub fn draw(&self) -> Markup {
        let calls = &self.calls.items;
        if calls.is_empty() {
            return html! {};
        }
        let layout = self.layout();
        let Layout { threads, streams, .. } = &layout;
        let longest_name = threads.names.iter().chain(&streams.names).map(|name| name.chars().count()).max();
        let longest_heading = longest_name.unwrap_or(0).min(MAX_HEADING_CHARS);
        let top = ROW_HEIGHT + longest_heading * HEADING_HEIGHT_PER_CHAR;
        let longest_text = calls.iter().map(|call| text_length(call)).max().unwrap_or(0);
        let width = streams.right() + longest_text.max(longest_heading) * CHAR_WIDTH;
        let rows = self.rows();
        let height = top + rows.len() * ROW_HEIGHT;
        html! {
            p.aside {
                "Calls are in the order in which they returned. ● is a call's thread, and ■ is its stream."
                @if !self.marks.is_empty() { " A finding is marked at its first call, and not at its repeats." }
            }
            .scroll {
                svg.timeline width=(width) height=(height) aria-label="The program's calls" {
                    (threads.draw(top, height))
                    (streams.draw(top, height))
                    @for (index, row) in rows.iter().enumerate() {
                        g transform=(format!("translate(0 {})", top + index * ROW_HEIGHT + ROW_HEIGHT / 2)) {
                            @match row {
                                Row::Call(call) => (self.draw_call(call, &layout)),
                                Row::Gap(count) => g.gap {
                                    (band())
                                    text x=(streams.right()) { "⋯ " (counted(*count, "call")) " not shown" }
                                },
                            }
                        }
                    }
                }
            }
            (omission_note(self.calls.omitted, "calls of the timeline"))
        }
    }

    fn layout(&self) -> Layout {
        let calls = &self.calls.items;
        let longest_number = calls.iter().map(|call| with_commas(call.number).len()).max().unwrap_or(0);
        let longest_time = calls.iter().map(|call| start_time(call).len()).max().unwrap_or(0);
        let number_end = (longest_number + 1) * CHAR_WIDTH;
        let time_end = number_end + (longest_time + 1) * CHAR_WIDTH;
        let threads = Columns::new(calls.iter().map(|call| self.thread_name(call)), time_end + COLUMN_WIDTH);
        let stream_names = calls.iter().filter_map(|call| self.stream_name(call));
        let streams = Columns::new(stream_names, threads.right() + COLUMN_WIDTH / 2);
        Layout { number_end, time_end, threads, streams }
    }

    fn rows(&self) -> Vec<Row<'a>> {
        let gap = |count: u64| (count > 0).then_some(Row::Gap(count));
        let mut rows = Vec::new();
        let mut previous = 0;
        for &call in &self.calls.items {
            rows.extend(gap((call.number - previous).saturating_sub(1)));
            rows.push(Row::Call(call));
            previous = call.number;
        }
        rows.extend(gap(self.calls_seen.saturating_sub(previous)));
        rows
    }

    fn draw_call(&self, call: &TimelineCall, layout: &Layout) -> Markup {
        let Layout { number_end, time_end, threads, streams } = layout;
        let mark = self.marks.get(&call.number);
        let thread_x = threads.x_of(&self.thread_name(call));
        let stream_x = self.stream_name(call).map(|name| streams.x_of(&name));
        html! {
            g id=[self.id_of(call.number)] class=[mark.map(|(tone, _)| format!("marked {}", tone.class()))] {
                @if mark.is_some() { (band()) }
                text.number x=(number_end) { (with_commas(call.number)) }
                text.number x=(time_end) { (start_time(call)) }
                @if let Some(x) = stream_x {
                    line.link x1=(thread_x) x2=(x) {}
                    rect.dot x=(x - 4) y="-4" width="8" height="8" {}
                }
                circle.dot cx=(thread_x) r="4" {}
                text x=(streams.right()) {
                    @if let Some((tone, rule)) = mark { tspan.rule { (tone.sign()) " " (clipped(rule)) ": " } }
                    (clipped(&call.call))
                    // The location comes before the error, whose long name would push it out of view.
                    " " tspan.place { (short_location(call)) }
                    @if let Some(error) = &call.error { " " tspan.refused { "→ " (clipped(error)) } }
                }
            }
        }
    }

    fn thread_name(&self, call: &TimelineCall) -> String {
        self.with_process(format!("thread {}", call.thread), call)
    }

    fn stream_name(&self, call: &TimelineCall) -> Option<String> {
        Some(self.with_process(clipped(call.stream.as_ref()?), call))
    }

    /// The streams of two processes can have the same name.
    fn with_process(&self, name: String, call: &TimelineCall) -> String {
        if self.has_several_processes { format!("{}: {name}", call.pid) } else { name }
    }
}

/// The characters that a call's row needs, with room for a rule's name.
fn text_length(call: &TimelineCall) -> usize {
    let parts = [clipped(&call.call), short_location(call), clipped(call.error.as_deref().unwrap_or_default())];
    RULE_CHARS + parts.iter().map(|part| part.chars().count()).sum::<usize>()
}

fn start_time(call: &TimelineCall) -> String {
    format!("{:.6} s", call.began_us as f64 / 1e6)
}

fn short_location(call: &TimelineCall) -> String {
    clipped_in_middle(without_folders(&call.location), MAX_LOCATION_CHARS)
}

/// Shortens a text to `limit` characters. It keeps the end, which has the line's number or the stream's handle.
fn clipped_in_middle(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let start_length = limit / 3;
    let end_length = limit - start_length - 1;
    let start: String = text.chars().take(start_length).collect();
    let end: String = text.chars().skip(length - end_length).collect();
    format!("{start}…{end}")
}

/// The background of a whole row.
fn band() -> Markup {
    html! { rect.band y=(format!("-{}", ROW_HEIGHT / 2)) width="100%" height=(ROW_HEIGHT) {} }
}

/// Shortens a location that is a path and a line to the file's name and the line.
fn without_folders(location: &str) -> &str {
    if location.starts_with('/') { location.rsplit('/').next().unwrap_or(location) } else { location }
}
