//! Writes a report as one self-contained HTML page, with no JavaScript.

use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::{encode_quoted_attribute, encode_text};

use super::{
    Report, ScanRecord, plots,
    tables::{self, Matrix, Table, letter, percent},
};

pub struct Picture {
    pub caption: String,
    pub png: Vec<u8>,
}

/// A scan that the page shows as an example, with its pictures.
pub struct Specimen {
    pub title: String,
    pub pictures: Vec<Picture>,
}

impl Specimen {
    /// Makes an example whose title gives the scan's accuracy and confidence.
    pub fn scored(scan: &ScanRecord, pictures: Vec<Picture>) -> Self {
        let accuracy = scan.accuracy().map(|share| format!("accuracy {}%, ", percent(Some(share))));
        let (accuracy, confidence) = (accuracy.unwrap_or_default(), percent(scan.confidence()));
        Self { title: format!("Scan {}: {accuracy}confidence {confidence}%", scan.name), pictures }
    }
}

/// A summary of where the labels of two runs differ.
pub struct Disagreement {
    /// The fraction of points whose labels differ, among those that either run has labelled.
    pub share: f64,
    /// The most frequent pairs of different classes, each with its fraction of the same points.
    pub pairs: Vec<([String; 2], f64)>,
    pub scans: Vec<Specimen>,
}

pub fn page(
    reports: &[Report],
    specimens: &[Specimen],
    disagreement: Option<&Disagreement>,
) -> String {
    let remark = |text: &String| {
        let class = if text.starts_with("Warning") { "warning" } else { "" };
        format!("<p class=\"{class}\">{}</p>\n", encode_text(text))
    };
    let mut body: String = tables::remarks(reports).iter().map(remark).collect();
    body += &format!(
        "<div class=\"tables\">{}</div>",
        tables::figures(reports).iter().map(table).collect::<String>()
    );
    body += &section("Latency of each scan", &plots::latency(reports));
    body +=
        &section("Labelled points by the probability of their label", &plots::confidence(reports));
    for (index, report) in reports.iter().enumerate() {
        let letter = letter(reports, index);
        body += &section(
            &format!("Class shares over time{letter}"),
            &(plots::class_shares(report) + &legend(report)),
        );
        if report.scores().points() > 0 {
            let title =
                format!("Confusion{letter}: % of each true class (rows) by predicted class");
            body += &section(&title, &matrix(&Matrix::of(report)));
        }
    }
    if let Some(disagreement) = disagreement {
        body += &disagreements(disagreement, &reports[0]);
    }
    if !specimens.is_empty() {
        let scans: String = specimens.iter().map(specimen).collect();
        body += &section(
            &format!("The worst scans{}", letter(reports, 0)),
            &(legend(&reports[0]) + &scans),
        );
    }
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>sparseg report</title>\n\
         <style>\n{}</style>\n<h1>sparseg report</h1>\n{body}</html>\n",
        include_str!("report.css")
    )
}

fn disagreements(Disagreement { share, pairs, scans }: &Disagreement, first: &Report) -> String {
    let mut rows = vec![["class in A", "class in B", "% of points"].map(String::from).to_vec()];
    for ([a, b], share) in pairs {
        rows.push(vec![a.clone(), b.clone(), format!("{:.2}", 100.0 * share)]);
    }
    let pairs = table(&Table { title: "The most frequent differences", rows });
    let scans: String = scans.iter().map(specimen).collect();
    let sum = format!("<p>A and B differ on {:.1}% of the labelled points.</p>\n", 100.0 * share);
    section("Where A and B disagree most", &(sum + &pairs + &legend(first) + &scans))
}

fn section(title: &str, content: &str) -> String {
    format!("<section><h2>{title}</h2>\n{content}</section>\n")
}

fn cells<'a>(tag: &str, texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().map(|text| format!("<{tag}>{}</{tag}>", encode_text(text))).collect()
}

fn table(Table { title, rows }: &Table) -> String {
    let line = |row: &Vec<String>| {
        format!("<tr>{}{}</tr>\n", cells("th", &row[..1]), cells("td", &row[1..]))
    };
    let lines: String = rows[1..].iter().map(line).collect();
    section(title, &format!("<table><tr>{}</tr>\n{lines}</table>", cells("th", &rows[0])))
}

fn matrix(Matrix { names, predicted, rows }: &Matrix) -> String {
    let line = |(class, shares): &(usize, Vec<f64>)| {
        let cell = |(&share, column): (&f64, &usize)| {
            let color = if column == class { "46,160,67" } else { "248,81,73" };
            let alpha = 0.85 * share.sqrt();
            let text = Matrix::cell(share).unwrap_or_default();
            format!("<td style=\"background:rgba({color},{alpha:.2})\">{text}</td>")
        };
        format!(
            "<tr>{}{}</tr>\n",
            cells("th", [&names[*class]]),
            shares.iter().zip(predicted).map(cell).collect::<String>()
        )
    };
    let head = cells("th", predicted.iter().map(|&class| &names[class]));
    format!(
        "<table class=\"matrix\"><tr><th></th>{head}</tr>\n{}</table>",
        rows.iter().map(line).collect::<String>()
    )
}

fn legend(report: &Report) -> String {
    let entries = report.classes.iter().map(|class| {
        format!(
            "<span><i style=\"background:{}\"></i>{}</span>",
            plots::css(class.color),
            encode_text(&class.name)
        )
    });
    format!("<p class=\"legend\">{}</p>\n", entries.collect::<String>())
}

fn specimen(Specimen { title, pictures }: &Specimen) -> String {
    let figure = |Picture { caption, png }: &Picture| {
        let caption = encode_quoted_attribute(caption);
        let png = BASE64_STANDARD.encode(png);
        format!(
            "<figure><img alt=\"{caption}\" src=\"data:image/png;base64,{png}\">\
             <figcaption>{caption}</figcaption></figure>\n"
        )
    };
    format!(
        "<h3>{}</h3>\n<div class=\"pictures\">{}</div>\n",
        encode_text(title),
        pictures.iter().map(figure).collect::<String>()
    )
}
