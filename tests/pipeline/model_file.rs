//! Model files of every released format, and broken ones.

use sparseg::{Cloud, model::Model};

use crate::{
    SMALL_MODEL,
    common::{
        Outcome, assert_refused, assert_within,
        tensors::{Tensor, TensorFile},
    },
    segmenter,
};

#[test]
fn format_1_gives_pytorchs_logits() -> Outcome {
    let expected = TensorFile::read("tests/fixtures/model-v1.expected.safetensors");
    let logits =
        segmenter("sensor.height:=1.73").logits(&Cloud::from_xyzi(&expected.get("points"))?)?;
    assert_within(&logits, &expected.get("logits"), 1e-4, "logits");

    let model = Model::load(SMALL_MODEL.as_ref())?;
    let wall = &model.classes()[1];
    assert_eq!((wall.name.as_str(), wall.id, wall.color), ("wall", 50, [255, 200, 0]));
    assert_eq!((model.origin(), model.licence()), ("Random weights, for tests", "Apache-2.0"));
    Ok(())
}

#[test]
fn a_wrong_tensor_is_named() {
    let variance = "stem.0.norm.running_var";
    for (name, tensor, words) in [
        (variance, None, "\"stem.0.norm.running_var\" is missing"),
        (
            variance,
            Some(Tensor::new(&[5], &[1.0; 5])),
            "has shape [5], where the architecture needs [6]",
        ),
        (variance, Some(Tensor::new(&[6], &[-1.0; 6])), "not positive"),
        (variance, Some(Tensor::new(&[6], &[f32::NAN; 6])), "NaN"),
        ("spare", Some(Tensor::new(&[1], &[0.0])), "\"spare\" is not part"),
    ] {
        let mut file = TensorFile::read(SMALL_MODEL);
        file.tensors.remove(name);
        file.tensors.extend(tensor.map(|tensor| (name.into(), tensor)));
        assert_refused(Model::from_bytes(&file.bytes()), words);
    }
}

#[test]
fn wrong_metadata_is_explained() {
    for (key, old, new, words) in [
        ("sparseg_format", "1", "2", "upgrade sparseg"),
        ("architecture", "max_pooling", "magic", "unknown variant `magic`"),
        ("architecture", "\"blocks\": 1", "\"blocks\": 0", "a convolution in every stage"),
        ("architecture", "\"blocks\": 1", "\"blocks\": 999999999999", "is missing"),
        (
            "architecture",
            "\"entry_width\": 10",
            "\"entry_width\": 11",
            "pooling keeps the width 10",
        ),
        ("input", "\"voxel_size\": 0.2", "\"voxel_size\": 0", "voxel size"),
        ("input", "\"limit\": 3.0", "\"limit\": -3.0", "positive limits"),
    ] {
        let mut file = TensorFile::read(SMALL_MODEL);
        file.metadata.insert(key.into(), file.metadata[key].replace(old, new));
        assert_refused(Model::from_bytes(&file.bytes()), words);
    }
    let whole = TensorFile::read(SMALL_MODEL).bytes();
    assert_refused(Model::from_bytes(&whole[..whole.len() - 1]), "not a whole safetensors file");
    assert_refused(Model::load("tests/golden/prune.safetensors".as_ref()), "not a sparseg model");
    assert_refused(Model::load("absent.safetensors".as_ref()), "cannot read absent.safetensors");
}

#[test]
fn a_file_past_the_limit_is_refused_unread() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    file.as_file().set_len(sparseg::model::MAX_BYTES + 1)?;
    assert_refused(Model::load(file.path()), "limit of 4 GiB");
    Ok(())
}
