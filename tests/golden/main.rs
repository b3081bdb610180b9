//! Checks every file in this folder, or in the one that `SPARSEG_GOLDEN` names, against the
//! results that MinkowskiEngine wrote into it.

#[path = "../common/mod.rs"]
mod common;
mod minkunet;

use std::{env, fs, path::Path};

use common::{Outcome, assert_within, note, shared, tensors::TensorFile, tolerance};
use serde_json::Value;
use sparseg::sparse::*;

on_every_backend!(every_file_matches, minkunet_matches_stage_by_stage);

fn every_file_matches<B: Backend>(backend: &B) -> Outcome {
    let mut errors = Vec::new();
    for entry in fs::read_dir(env::var_os("SPARSEG_GOLDEN").unwrap_or("tests/golden".into()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "safetensors") {
            errors.push(
                Case::open(backend, &path)
                    .check()
                    .map_err(|error| format!("{}: {error}", path.display()))?,
            );
        }
    }
    assert!(!errors.is_empty(), "the folder has no .safetensors files");
    note(&format!("{} files, largest error {:.1e}", errors.len(), common::largest(&errors)));
    Ok(())
}

fn minkunet_matches_stage_by_stage<B: Backend>(backend: &B) -> Outcome {
    if let Some(path) = shared("golden/minkunet_cr0125.safetensors") {
        note(&format!("largest error {:.1e}", Case::open(backend, &path).check()?));
    }
    Ok(())
}

#[test]
fn an_unknown_operation_is_a_failure() {
    let mut case = Case::open(&Cpu::new(None).unwrap(), "tests/golden/prune.safetensors".as_ref());
    case.file.metadata.insert("op".into(), "MinkowskiTeleport".into());
    common::assert_refused(case.check(), "unknown operation");
}

struct Case<B: Backend> {
    name: String,
    file: TensorFile,
    manager: CoordinateManager<B>,
}

type LargestError = Result<f32, Box<dyn std::error::Error>>;

impl<B: Backend> Case<B> {
    fn open(backend: &B, path: &Path) -> Self {
        Self {
            name: path.display().to_string(),
            file: TensorFile::read(path),
            manager: CoordinateManager::new(backend),
        }
    }

    fn check(&self) -> LargestError {
        let description = &self.file.metadata["op"];
        let pooling = |name: &str| match name {
            _ if name.contains("Max") || name.contains("MAX_POOL") => Pooling::Max,
            _ if name.contains("Avg") || name.contains("UNWEIGHTED_AVERAGE") => Pooling::Average,
            _ => Pooling::Sum,
        };
        let words: Vec<_> = description.split([' ', ',']).collect();
        let output = match words[..] {
            [
                "TensorField.sparse()",
                "with",
                mode @ ("UNWEIGHTED_AVERAGE" | "UNWEIGHTED_SUM" | "MAX_POOL"),
                ..,
            ] => return self.check_field(pooling(mode).into()),
            ["MinkUNet", ..] => return minkunet::check(self),
            ["MinkowskiConvolution", ..] => self.tensor("in")?.convolve(&self.layer()?)?,
            ["MinkowskiConvolutionTranspose", ..] => {
                self.tensor("in")?.convolve_transposed(&self.layer()?, self.target()?)?
            }
            ["MinkowskiGenerativeConvolutionTranspose", ..] => {
                self.tensor("in")?.convolve_generative(&self.layer()?)?
            }
            [
                name @ ("MinkowskiMaxPooling" | "MinkowskiAvgPooling" | "MinkowskiSumPooling"),
                ..,
            ] => self.tensor("in")?.pool(pooling(name), &self.kernel()?)?,
            ["MinkowskiPoolingTranspose", ..] => {
                self.tensor("in")?.pool_transposed(Pooling::Sum, &self.kernel()?, self.target()?)?
            }
            [
                name @ ("MinkowskiGlobalMaxPooling"
                | "MinkowskiGlobalAvgPooling"
                | "MinkowskiGlobalSumPooling"),
                ..,
            ] => self.tensor("in")?.pool_globally(pooling(name))?,
            ["MinkowskiUnion", ..] => {
                let names = (0..)
                    .map(|index| format!("in{index}"))
                    .take_while(|name| self.file.has(&format!("{name}.feats")));
                let inputs = names.map(|name| self.tensor(&name)).collect::<Result<Vec<_>>>()?;
                SparseTensor::union(&inputs.iter().collect::<Vec<_>>())?
            }
            ["MinkowskiPruning", ..] => self.tensor("in")?.prune(&self.mask())?,
            _ => return Err(format!("unknown operation {description:?}").into()),
        };
        self.compare(&output, "out", tolerance)
    }

    fn check_field(&self, reduction: Reduction) -> LargestError {
        let points: Vec<_> = self
            .file
            .get::<[f32; 4]>("field.coords")
            .into_iter()
            .map(|[batch, x, y, z]| Point::new(batch as i32, [x, y, z]))
            .collect();
        let field = TensorField::new(
            &self.manager,
            &points,
            &self.file.get("field.feats"),
            self.file.width("field.feats"),
        )?;
        let voxels = field.quantize(reduction)?;
        let sliced = self.compare_values(&voxels.slice(&field)?.features()?, "slice", tolerance);
        Ok(sliced.max(self.compare(&voxels, "out", tolerance)?))
    }

    fn compare(
        &self,
        found: &SparseTensor<B>,
        name: &str,
        tolerance: fn(&B, &[f32]) -> f32,
    ) -> LargestError {
        assert_eq!(found.stride(), self.stride(name), "{}: {name}.stride", self.name);
        assert_eq!(found.coordinates()?, self.coordinates(name), "{}: {name}.coords", self.name);
        Ok(self.compare_values(&found.features()?, name, tolerance))
    }

    fn compare_values(&self, found: &[f32], name: &str, tolerance: fn(&B, &[f32]) -> f32) -> f32 {
        let expected = self.file.get(&format!("{name}.feats"));
        assert_within(
            found,
            &expected,
            tolerance(self.manager.backend(), &expected),
            &format!("{}: {name}", self.name),
        )
    }

    fn coordinates(&self, name: &str) -> Vec<Coordinate> {
        self.file.get(&format!("{name}.coords"))
    }

    fn stride(&self, name: &str) -> [u32; 3] {
        self.file.get(&format!("{name}.stride"))[0]
    }

    fn tensor(&self, name: &str) -> Result<SparseTensor<B>> {
        let features = format!("{name}.feats");
        SparseTensor::new(
            &self.manager,
            &self.coordinates(name),
            self.stride(name),
            &self.file.get(&features),
            self.file.width(&features),
            Reduction::First,
        )
    }

    fn target(&self) -> Result<MapKey> {
        self.manager.insert(&self.coordinates("target"), self.stride("out"))
    }

    /// Reorders the mask, because it follows the file's row order and our rows are sorted.
    fn mask(&self) -> Vec<bool> {
        let mut rows: Vec<_> =
            self.coordinates("in").into_iter().zip(self.file.get::<u8>("keep")).collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, keep)| keep != 0).collect()
    }

    fn parameter(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(&self.file.metadata["params"]).unwrap()[name].clone()
    }

    fn kernel(&self) -> Result<Kernel> {
        let per_axis = |name| match self.parameter(name) {
            Value::Null => [1; 3],
            Value::Number(all) => [all.as_u64().unwrap() as u32; 3],
            each => serde_json::from_value(each).unwrap(),
        };
        Kernel::cube(per_axis("kernel_size"))?
            .with_stride(per_axis("stride"))?
            .with_dilation(per_axis("dilation"))
    }

    fn layer(&self) -> Result<Convolution<B>> {
        let (widths, bias) = (
            [self.file.width("in.feats"), self.file.width("kernel")],
            self.file.has("bias").then(|| self.file.get("bias")),
        );
        Convolution::new(
            self.manager.backend(),
            self.kernel()?,
            widths,
            &self.file.get("kernel"),
            bias.as_deref(),
        )
    }
}
