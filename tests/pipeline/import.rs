//! Checkpoints that other frameworks wrote, against the logits that they computed.

use std::fs;

use sparseg::{
    Cloud, Segmenter,
    model::{Error, ImportOptions, Model, import},
    sparse::Precision,
};

use crate::{
    SMALL_MODEL,
    common::{
        Outcome, Random, assert_refused, assert_within, cuda, note, shared, tensors::TensorFile,
    },
    config,
};

const KINDS: [(&str, &str); 6] = [
    ("mmdet3d_torchsparse", "(mmdetection3d on TorchSparse)"),
    ("mmdet3d_minkowski", "(mmdetection3d on MinkowskiEngine)"),
    ("mmdet3d_spconv", "(mmdetection3d on spconv)"),
    ("mmdet3d_34v2", "(mmdetection3d on TorchSparse, 34v2 head)"),
    ("spvnas", "(SPVNAS's MinkUNet)"),
    ("pointcept_spunet", "(Pointcept's SpUNet)"),
];

fn import_bytes(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    import(file.path(), &ImportOptions::default())
}

fn check_every_kind(device: &str) -> Outcome {
    let Some(folder) = shared("checkpoints") else { return Ok(()) };
    for (kind, origin) in KINDS {
        let model = Model::from_bytes(&import(
            &folder.join(format!("{kind}.pth")),
            &ImportOptions::default(),
        )?)?;
        assert!(model.origin().ends_with(origin), "{}", model.origin());
        let file = TensorFile::read(folder.join(format!("{kind}.expected.safetensors")));
        // For some extents, spconv drops the voxels at the edge, and sparseg does not.
        let prefix = if file.has("aligned_points") { "aligned_" } else { "" };
        let mut segmenter = Segmenter::with_model(
            &config(&format!("device:={device} precision:=fp32 sensor.height:=1.73")),
            &model,
        )?;
        let logits = segmenter.logits(&Cloud::from_xyzi(&file.get(&format!("{prefix}points")))?)?;
        note(&format!(
            "{kind}: largest error {:.1e}",
            assert_within(&logits, &file.get(&format!("{prefix}logits")), 1e-3, kind)
        ));
    }
    Ok(())
}

#[test]
fn every_kind_gives_its_frameworks_logits() -> Outcome {
    check_every_kind("cpu")
}

#[test]
fn cuda_gives_every_frameworks_logits() -> Outcome {
    cuda(Precision::Fp32).map_or(Ok(()), |_| check_every_kind("cuda"))
}

#[test]
fn what_is_no_checkpoint_is_called_what_it_is() -> Outcome {
    assert_refused(
        import_bytes(b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"),
        "Git LFS pointer",
    );
    assert_refused(import_bytes(b"\n<!DOCTYPE html><title>404</title>"), "HTML");
    assert_refused(import_bytes(b""), "empty");
    assert_refused(import_bytes(b"weights"), "neither");
    assert_refused(import_bytes(&fs::read(SMALL_MODEL)?), "a sparseg model already");
    assert_refused(import_bytes(&fs::read("tests/golden/prune.safetensors")?), "no MinkUNet");
    Ok(())
}

#[test]
fn a_cut_or_damaged_checkpoint_is_an_error_and_never_a_panic() -> Outcome {
    let Some(folder) = shared("checkpoints") else { return Ok(()) };
    let mut random = Random(8);
    for kind in ["mmdet3d_spconv", "spvnas"] {
        let whole = fs::read(folder.join(format!("{kind}.pth")))?;
        for length in [20, 5000, whole.len() / 2, whole.len() - 1] {
            assert_refused(import_bytes(&whole[..length]), "cut short");
        }
        // The pickle comes first in both containers.
        let refused = (0..60).filter(|_| {
            let mut damaged = whole.clone();
            (0..3).for_each(|_| damaged[random.below(30_000) as usize] = random.below(256) as u8);
            import_bytes(&damaged).is_err()
        });
        assert!(refused.count() > 30);
    }
    Ok(())
}
