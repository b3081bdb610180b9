//! `sparseg map`: merges the scans of a drive into one labelled cloud.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{
    guard::Guard,
    input::{Input, Scans},
    output::{self, PendingFile},
    parameters::Parameters,
    replay::{Item, Numbered, Replay},
};
use crate::{
    pipeline::{ClassTable, Pipeline, Results},
    site::{self, Site, SiteFormat, trajectory_file},
};

/// Pieces with fewer scans than this are dropped. If all pieces are that short, the longest is
/// kept.
const MIN_PIECE_SCANS: usize = 10;

/// Merges a whole drive into one labelled point cloud, without the moving objects
#[derive(clap::Args)]
pub struct Map {
    #[command(flatten)]
    input: Input,
    /// The map to write: a .pcd, .ply, .las or .laz file
    #[arg(short, long)]
    output: PathBuf,
    /// The side of a voxel. The map has one point per voxel
    #[arg(long, value_name = "METRES", default_value = "0.1", value_parser = parse_voxel)]
    voxel: f64,
    /// Also leave out these classes, such as car,truck
    #[arg(long, value_name = "CLASS,...", value_delimiter = ',')]
    drop: Vec<String>,
    /// Also write the lidar's poses to this file. The format is KITTI if the name is poses.txt or
    /// contains `kitti`, and TUM otherwise
    #[arg(long, value_name = "FILE")]
    trajectory: Option<PathBuf>,
    /// Replace existing files
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

fn parse_voxel(text: &str) -> Result<f64> {
    let metres = text.parse().unwrap_or(f64::NAN);
    ensure!((0.01..=10.0).contains(&metres), "give a number of metres, from 0.01 to 10");
    Ok(metres)
}

/// A part of the drive in which the pose was never lost.
struct Piece {
    site: Site,
    scans: usize,
    /// The names of its first and last scan.
    ends: [String; 2],
}

/// Splits the drive into pieces, and writes each piece to a pending file.
struct Mapper<'a> {
    flags: &'a Map,
    format: SiteFormat,
    table: ClassTable,
    dropped: Vec<usize>,
    current: Option<Piece>,
    longest_short: Option<Piece>,
    pieces: usize,
    /// A description of each piece that was written, for the log.
    written: Vec<String>,
    files: Vec<PendingFile>,
}

impl Map {
    pub fn run(self) -> Result<()> {
        let format = SiteFormat::of(&self.output)?;
        let (config, node) = self.parameters.resolve()?;
        if config.odom_frame == crate::config::FrameChoice::None {
            bail!(
                "a map needs poses, but the parameter odom_frame is empty, which turns them off; \
                 leave odom_frame at its default"
            );
        }
        let recording = self.input.open(&config, &node)?;
        let (selection, mut pipeline) = (self.scans.selection(), Pipeline::new(&config)?);
        if selection.shard.count.get() > 1 {
            bail!("the maps of several shards cannot be joined; leave out --shard");
        }
        let mut guard = Guard::of_recording(&self.input.path, &recording)?;
        if let Some(trajectory) = &self.trajectory {
            let paths_differ = output::resolve(trajectory)? != output::resolve(&self.output)?;
            ensure!(
                paths_differ,
                "--output and --trajectory name the same file; give them different names"
            );
        }
        let old_pieces = self.existing_pieces_from(3).flat_map(|piece| self.paths(piece));
        for path in self.paths(1).chain(self.paths(2)).chain(old_pieces) {
            guard.check_free(&path, self.overwrite)?;
            output::check_writable(&path, false)?;
        }

        let mut mapper = Mapper::new(&self, format, pipeline.settings().table.clone())?;
        let replay =
            Replay { recording: &recording, selection, with_truth: false, with_copies: false };
        let summary = replay.label(&mut pipeline, site::WANTED, |item| mapper.take(item))?;
        summary.check_worth_keeping(selection, self.paths(1).any(|path| path.exists()))?;
        mapper.finish(&mut guard)?;
        summary.check(selection)?;
        summary.check_files()
    }

    /// The numbers of the pieces that an earlier run has left, from `first` on.
    fn existing_pieces_from(&self, first: usize) -> impl Iterator<Item = usize> {
        (first..).take_while(|&piece| self.paths(piece).any(|path| path.exists()))
    }

    /// The paths of a piece's map and, if requested, its trajectory. Pieces are numbered from 1,
    /// and the second piece of `site.pcd` is `site.2.pcd`.
    fn paths(&self, piece: usize) -> impl Iterator<Item = PathBuf> {
        [&self.output].into_iter().chain(&self.trajectory).map(move |path| {
            let extension = path.extension().unwrap_or("txt".as_ref()).display();
            if piece == 1 {
                path.clone()
            } else {
                path.with_extension(format!("{piece}.{extension}"))
            }
        })
    }
}

impl<'a> Mapper<'a> {
    fn new(flags: &'a Map, format: SiteFormat, table: ClassTable) -> Result<Self> {
        let dropped = flags.drop.iter().map(|name| table.index_of("--drop", name.trim()));
        Ok(Self {
            flags,
            format,
            dropped: dropped.collect::<Result<_, _>>()?,
            table,
            current: None,
            longest_short: None,
            pieces: 0,
            written: Vec::new(),
            files: Vec::new(),
        })
    }

    fn take(&mut self, item: Item<Results>) -> Result<()> {
        let (Item::Scans(Numbered { content: results, .. }) | Item::RunUp(results)) = &item else {
            return Ok(());
        };
        if self.current.as_ref().is_some_and(|piece| !piece.site.goes_on_with(results)) {
            self.end_piece()?;
        }
        let Item::Scans(Numbered { name, .. }) = &item else {
            self.current.iter_mut().for_each(|piece| piece.site.watch(results));
            return Ok(());
        };
        self.format.check_reach(&results.pose.unwrap_or_default().translation.vector.into())?;
        let piece = self.current.get_or_insert_with(|| Piece {
            site: Site::new(results, self.flags.voxel),
            scans: 0,
            ends: [name.clone(), name.clone()],
        });
        piece.scans += 1;
        piece.ends[1].clone_from(name);
        piece.site.add(results)
    }

    fn end_piece(&mut self) -> Result<()> {
        let Some(piece) = self.current.take() else { return Ok(()) };
        self.pieces += 1;
        if piece.scans >= MIN_PIECE_SCANS {
            return self.write(piece);
        }
        if self.longest_short.as_ref().is_none_or(|longest| piece.scans > longest.scans) {
            self.longest_short = Some(piece);
        }
        Ok(())
    }

    fn write(&mut self, Piece { mut site, ends: [first, last], .. }: Piece) -> Result<()> {
        site.finish();
        let mut paths = self.flags.paths(self.written.len() + 1);
        let map = paths.next().unwrap_or_default();
        let file = PendingFile::new(&map)?;
        let points = site.points(&self.table.categories);
        let kept = points.filter(|point| !self.dropped.contains(&point.class.into()));
        let count = self
            .format
            .write(&file.draft_path(), kept, &self.table)
            .map_err(|why| file.error(why))?;
        self.files.push(file);
        self.written
            .push(format!("{count} points of scans {first} to {last} into {}", map.display()));
        if let Some((path, named)) = paths.next().zip(self.flags.trajectory.as_ref()) {
            let file = PendingFile::new(&path)?;
            file.write(trajectory_file(named, &site.trajectory).as_bytes())?;
            self.files.push(file);
        }
        Ok(())
    }

    fn finish(mut self, guard: &mut Guard) -> Result<()> {
        self.end_piece()?;
        if let Some(piece) = self.longest_short.take().filter(|_| self.written.is_empty()) {
            self.write(piece)?;
        }
        for file in &self.files {
            guard.check_free(file.target(), self.flags.overwrite)?;
        }
        for file in self.files {
            file.move_into_place()?;
        }
        self.written.iter().for_each(|what| tracing::info!("wrote {what}"));
        for piece in self.flags.existing_pieces_from(self.written.len().max(1) + 1) {
            for path in self.flags.paths(piece).filter(|path| path.exists()) {
                let path = path.display();
                tracing::warn!(
                    "{path} is not a part of the new map; delete it if it is out of date"
                );
            }
        }
        if self.pieces > 1 {
            tracing::warn!(
                "the drive is split into {} pieces that are not aligned with each other, because the \
                 pose was lost or a new drive began. A piece of fewer than {MIN_PIECE_SCANS} scans \
                 is written only if it is the longest. Wrote {}. To get a single map, provide \
                 odometry or use --poses",
                self.pieces,
                self.written.join("; ")
            );
        }
        Ok(())
    }
}
