//! Writes one file for each scan: labels, a cloud or a picture.

use std::path::{Path, PathBuf};

use crate::{
    io::{label_file, npy_file, pcd_file},
    pipeline::{LabelledScan, Output, Outputs, Results, Settings},
};
use anyhow::{Result, bail};

use super::{guard::Guard, picture_output::Painter, replay::Numbered};

#[derive(Clone, Copy, PartialEq)]
pub enum FileForm {
    Label,
    Npy,
    Pcd,
    Png,
}

impl FileForm {
    pub const ALL: [Self; 4] = [Self::Label, Self::Npy, Self::Pcd, Self::Png];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Npy => "npy",
            Self::Pcd => "pcd",
            Self::Png => "png",
        }
    }

    /// The outputs to compute for this file format. `chosen` is the value of `--outputs`.
    pub fn wanted(self, chosen: Option<Outputs>) -> Result<Outputs> {
        let outputs: Vec<_> = chosen.into_iter().flatten().collect();
        match (self, &outputs[..]) {
            (Self::Png, []) => Ok(Output::Objects.into()),
            (Self::Png, _) => Ok(Outputs::from_iter(outputs)),
            (_, [] | [Output::Labeled]) => Ok(Output::Labeled.into()),
            (Self::Pcd, &[cloud]) if cloud.is_per_lidar() => Ok(cloud.into()),
            _ => bail!(
                "these --outputs do not fit the file format: a .label or .npy holds only labels, \
                 and a .pcd holds one lidar's cloud; write an .mcap instead"
            ),
        }
    }
}

pub struct FileOutput<'a> {
    pub path: &'a Path,
    pub form: FileForm,
    pub is_one_file: bool,
    pub wanted: Outputs,
    pub settings: Settings,
    pub painter: Painter,
}

impl FileOutput<'_> {
    pub fn path_of(&self, name: &str, input: usize) -> PathBuf {
        if self.is_one_file {
            return self.path.into();
        }
        let lidar = self.settings.config.lidar(input).name.filter(|_| self.form != FileForm::Png);
        let file = match name.split_once('/') {
            // SemanticKITTI's official scorer expects this layout.
            Some((sequence, scan)) if self.form == FileForm::Label => {
                format!("sequences/{sequence}/predictions/{scan}.label")
            }
            _ => format!("{name}.{}", self.form.extension()),
        };
        self.path.join(lidar.unwrap_or_default()).join(file)
    }

    pub fn write(&mut self, frame: &Numbered<Results>, guard: &mut Guard) -> Result<()> {
        let Numbered { name, content: results, .. } = frame;
        if self.form == FileForm::Png {
            let picture = self.painter.paint(frame, &self.settings.table.classes).png()?;
            return guard.write(&self.path_of(name, 0), &picture);
        }
        let output = self.wanted.iter().next().unwrap_or(Output::Labeled);
        for scan in results.scans.iter().filter(|scan| scan.has_output(output)) {
            let contents = match self.form {
                FileForm::Pcd => pcd_file(&scan.output(output, &self.settings)?.cloud),
                FileForm::Npy => npy_file(&labels(scan, &self.settings))?,
                _ => labels(scan, &self.settings),
            };
            guard.write(&self.path_of(name, scan.input), &contents)?;
        }
        Ok(())
    }
}

/// The contents of a `.label` file, with any object ids in the high 16 bits.
pub fn labels(scan: &LabelledScan, settings: &Settings) -> Vec<u8> {
    let mut file = label_file(&scan.labels.classes, &settings.table.classes);
    if settings.config.output.object_ids {
        for (label, id) in file.as_chunks_mut::<4>().0.iter_mut().zip(&scan.object_ids) {
            label[2..].copy_from_slice(&id.to_le_bytes());
        }
    }
    file
}

pub fn check_room_for_object_ids(settings: &Settings) -> Result<()> {
    if settings.config.output.object_ids
        && settings.table.classes.iter().any(|class| class.id > 0xffff)
    {
        bail!(
            "this model's class ids need more than 16 bits, which leaves no room for object ids in \
             a label; set output.object_ids to false, or write a .pcd"
        );
    }
    Ok(())
}
