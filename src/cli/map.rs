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

/// A piece with fewer scans is written only if there is no longer one.
const MIN_PIECE_SCANS: usize = 10;

/// Writes one labelled cloud of a whole drive, without what moved
#[derive(clap::Args)]
pub struct Map {
    #[command(flatten)]
    input: Input,
    /// A .pcd, .ply, .las or .laz file
    #[arg(short, long)]
    output: PathBuf,
    /// The map has one point for each cube of this size
    #[arg(long, value_name = "METRES", default_value = "0.1", value_parser = parse_voxel)]
    voxel: f64,
    /// Leave these classes out too, such as car,truck
    #[arg(long, value_name = "CLASS,...", value_delimiter = ',')]
    drop: Vec<String>,
    /// Also write the lidar's poses: in KITTI's form if the name is poses.txt or has kitti in it,
    /// and otherwise in TUM's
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

/// A stretch of the drive in which the pose was never lost.
struct Piece {
    site: Site,
    scans: usize,
    /// The names of its first and last scan.
    ends: [String; 2],
}

/// Cuts the drive into pieces, and writes each into a draft.
struct Mapper<'a> {
    flags: &'a Map,
    format: SiteFormat,
    table: ClassTable,
    dropped: Vec<usize>,
    current: Option<Piece>,
    longest_short: Option<Piece>,
    pieces: usize,
    /// Of each piece that was written: what it holds, in words.
    written: Vec<String>,
    files: Vec<PendingFile>,
}

impl Map {
    pub fn run(self) -> Result<()> {
        let format = SiteFormat::of(&self.output)?;
        let (config, node) = self.parameters.resolve()?;
        if config.odom_frame == crate::config::FrameChoice::None {
            bail!("a map needs poses, and with an empty odom_frame there are none; leave that out");
        }
        let recording = self.input.open(&config, &node)?;
        let (selection, mut pipeline) = (self.scans.selection(), Pipeline::new(&config)?);
        if selection.shard.count.get() > 1 {
            bail!("shards would not add up to one map; leave out --shard");
        }
        let mut guard = Guard::of_recording(&self.input.path, &recording)?;
        if let Some(trajectory) = &self.trajectory {
            let is_apart = output::resolve(trajectory)? != output::resolve(&self.output)?;
            ensure!(is_apart, "the map and --trajectory are one file; give each a name of its own");
        }
        for path in self.paths(1).chain(self.paths(2)) {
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

    /// Of a piece's map, and of any trajectory. The second piece of `site.pcd` is `site.2.pcd`.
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
        if self.pieces > 1 {
            tracing::warn!(
                "the pose was lost, or a new drive began, {} time(s). So the map is in pieces that \
                 do not fit together, and those of under {MIN_PIECE_SCANS} scans are left out. It \
                 wrote {}. For one map, give odometry or --poses",
                self.pieces - 1,
                self.written.join("; ")
            );
        }
        Ok(())
    }
}
