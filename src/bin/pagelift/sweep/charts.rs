//! The report's charts, as SVG. None holds text from a user's files.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use serde::Serialize;

use super::measure::{Outcome, Reads};
use crate::layout::ExactBytes;

const SIZE: (u32, u32) = (560, 330);
const FONT: (&str, u32) = ("sans-serif", 15);
/// Okabe and Ito's, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
];
const GRID: RGBColor = RGBColor(230, 230, 230);

type Point = (f64, f64);

#[derive(Debug, Serialize)]
pub struct Chart {
    id: String,
    title: String,
    svg: String,
}

/// The layouts that differ only in page size.
pub struct Series<'a> {
    pub name: String,
    colour: RGBColor,
    outcomes: Vec<&'a Outcome>,
}

impl<'a> Series<'a> {
    /// Row groups that were not asked for follow the page size, and make no series of their own.
    pub fn all(outcomes: &'a [Outcome], by_row_group: bool) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for outcome in outcomes {
            let rows = if by_row_group {
                format!(", {} rows", outcome.row_group_rows)
            } else {
                String::new()
            };
            let name = format!("{}{rows}", outcome.candidate.codec);
            match all.iter_mut().find(|series| series.name == name) {
                Some(series) => series.outcomes.push(outcome),
                None => all.push(Self {
                    name,
                    colour: COLOURS[all.len() % COLOURS.len()],
                    outcomes: vec![outcome],
                }),
            }
        }
        all.iter_mut().for_each(|series| series.outcomes.sort_by_key(|outcome| outcome.page_size));
        all
    }

    pub fn css_colour(&self) -> String {
        let RGBColor(red, green, blue) = self.colour;
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

fn throughput(outcome: &Outcome, reads: &Reads) -> Option<f64> {
    Some(outcome.arrow_bytes as f64 / reads.read_seconds?.median / 1e9)
}

/// The points that no other beats in both size and speed, from the smallest.
fn front(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let mut fastest = f64::MIN;
    points.retain(|&(_, speed)| {
        let is_faster = speed > fastest;
        fastest = fastest.max(speed);
        is_faster
    });
    points
}

/// Points with a colour, and whether a line joins them.
type Marks = (Vec<Point>, RGBColor, bool);

fn draw(
    marks: &[Marks],
    axes: [&str; 2],
    x_range: Range<f64>,
    x_label: &dyn Fn(&f64) -> String,
) -> Result<String> {
    let top =
        marks.iter().flat_map(|(points, ..)| points).map(|point| point.1).fold(1e-9, f64::max);
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .margin_right(28)
            .x_label_area_size(44)
            .y_label_area_size(62)
            .build_cartesian_2d(x_range, 0.0..top * 1.08)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .x_labels(8)
            .y_labels(6)
            .label_style(FONT)
            .x_label_formatter(x_label)
            .y_label_formatter(&short)
            .x_desc(axes[0])
            .y_desc(axes[1])
            .draw()?;
        for (points, colour, is_joined) in marks {
            if *is_joined {
                chart
                    .draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?;
            }
            if *colour != BLACK {
                chart.draw_series(
                    points.iter().map(|&point| Circle::new(point, 4, colour.filled())),
                )?;
            }
        }
    }
    Ok(svg)
}

fn short(value: &f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}

fn by_page_size(
    series: &[Series],
    unit: &str,
    value: impl Fn(&Outcome) -> Option<f64>,
) -> Result<String> {
    let x = |outcome: &Outcome| (outcome.page_size as f64).log2();
    let marks: Vec<Marks> = series
        .iter()
        .map(|own| {
            (
                own.outcomes
                    .iter()
                    .filter_map(|outcome| Some((x(outcome), value(outcome)?)))
                    .collect(),
                own.colour,
                true,
            )
        })
        .collect();
    let all = || series.iter().flat_map(|own| &own.outcomes).map(|outcome| x(outcome));
    let range = all().fold(f64::MAX, f64::min) - 0.5..all().fold(0.0, f64::max) + 0.5;
    let label = |x: &f64| {
        if (x - x.round()).abs() < 1e-6 {
            ExactBytes(1 << x.round() as u32).to_string()
        } else {
            String::new()
        }
    };
    draw(&marks, ["page size", unit], range, &label)
}

fn trade_off(series: &[Series]) -> Result<String> {
    let point = |outcome: &&Outcome| {
        Some((megabytes(outcome.file_bytes), throughput(outcome, &outcome.reads[0])?))
    };
    let dots: Vec<Marks> = series
        .iter()
        .map(|own| (own.outcomes.iter().filter_map(point).collect(), own.colour, false))
        .collect();
    let sizes =
        || series.iter().flat_map(|own| &own.outcomes).map(|outcome| megabytes(outcome.file_bytes));
    let range = sizes().fold(f64::MAX, f64::min) * 0.95..sizes().fold(0.0, f64::max) * 1.05;
    let line = (front(dots.iter().flat_map(|(points, ..)| points.clone()).collect()), BLACK, true);
    draw(&[vec![line], dots].concat(), ["file size, MB", "GB/s of Arrow"], range, &short)
}

/// There is at least one series.
pub fn all(series: &[Series]) -> Result<Vec<Chart>> {
    let (mut charts, budgets) = (Vec::new(), &series[0].outcomes[0].reads);
    let mut add = |id: String, title: String, svg| charts.push(Chart { id, title, svg });
    let with = |reads: &Reads| {
        reads
            .scratch_bytes
            .map_or(" on the CPU".into(), |bytes| format!(" with {} of scratch", ExactBytes(bytes)))
    };
    add(
        "front".into(),
        format!("Size against speed{}; the line joins the best", with(&budgets[0])),
        trade_off(series)?,
    );
    add(
        "size".into(),
        "File size".into(),
        by_page_size(series, "MB", |outcome| Some(megabytes(outcome.file_bytes)))?,
    );
    for (number, reads) in budgets.iter().enumerate() {
        let speeds = by_page_size(series, "GB/s of Arrow", |outcome| {
            throughput(outcome, &outcome.reads[number])
        })?;
        add(format!("throughput-{number}"), format!("Throughput{}", with(reads)), speeds);
        if reads.scratch_bytes.is_some() {
            let peaks = by_page_size(series, "MB", |outcome| {
                outcome.reads[number].peak_scratch_bytes.map(megabytes)
            })?;
            add(
                format!("peak-{number}"),
                format!("Peak scratch{}", with(reads).replace("of scratch", "allowed")),
                peaks,
            );
        }
    }
    let least = by_page_size(series, "MB", |outcome| Some(megabytes(outcome.min_scratch_bytes)))?;
    add("scratch".into(), "The smallest scratch budget that works on a GPU".into(), least);
    Ok(charts)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_front_has_no_point_that_another_beats() {
        let points = vec![(3.0, 9.0), (1.0, 2.0), (2.0, 1.0), (1.0, 4.0), (4.0, 9.0), (2.5, 5.0)];
        assert_eq!(super::front(points), [(1.0, 4.0), (2.5, 5.0), (3.0, 9.0)]);
    }
}
