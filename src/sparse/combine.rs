//! Operations on two or more tensors.

use super::{
    Backend, Operator, Result, SparseTensor,
    error::{check_width, invalid},
    tensor::check_channels,
};

impl<B: Backend> SparseTensor<B> {
    /// Adds tensors that have the same stride and width. The result has every cell that is in any
    /// of them.
    pub fn union(tensors: &[&Self]) -> Result<Self> {
        Self::fold("union", tensors, |sum, next| {
            let key = sum.manager.union(sum.key, next.key)?;
            check_width("union", sum.width, next.width)?;
            sum.moved_onto("union", key)?.combine(&next.moved_onto("union", key)?, Operator::Add)
        })
    }

    /// Joins the channels of tensors that share one coordinate map, in the given order.
    pub fn concatenate(tensors: &[&Self]) -> Result<Self> {
        Self::fold("concatenate", tensors, |left, right| {
            right.check_on("concatenate", left.key)?;
            check_channels(left.width + right.width)?;
            let features = left.backend().concatenate(&left.features, &right.features)?;
            Ok(left.derived(left.key, features, left.width + right.width))
        })
    }

    /// Combines two tensors element by element. They must have the same coordinate map and width.
    pub fn combine(&self, other: &Self, operator: Operator) -> Result<Self> {
        other.check_on("combine", self.key)?;
        check_width("combine", self.width, other.width)?;
        let features = self.backend().combine(&self.features, &other.features, operator)?;
        let mut combined = self.derived(self.key, features, self.width);
        // If the operands came from dense arrays of different shapes, `to_dense` cannot choose one.
        if other.extent.is_some() && other.extent != combined.extent {
            combined.extent = None;
        }
        Ok(combined)
    }

    fn fold(
        operation: &str,
        tensors: &[&Self],
        step: impl Fn(Self, &Self) -> Result<Self>,
    ) -> Result<Self> {
        match tensors {
            [] => invalid(format!("{operation} needs at least one tensor")),
            [first, rest @ ..] => rest.iter().copied().try_fold((*first).clone(), step),
        }
    }
}
