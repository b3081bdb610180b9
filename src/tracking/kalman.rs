//! A Kalman filter for a position on the ground, with a model of constant velocity.

use nalgebra::{Matrix2, Matrix4, Vector2, Vector4};

/// The process noise: without measurements, the variance of the velocity grows by this much each
/// second. It lets the filter follow a walker who stops or turns within half a second.
const ACCELERATION_NOISE_M2_S3: f64 = 1.0;

#[derive(Debug, Clone)]
pub struct Kalman {
    /// x, y, and the velocity along each.
    state: Vector4<f64>,
    covariance: Matrix4<f64>,
}

impl Kalman {
    /// Starts with a velocity of 0, whose standard deviation is `speed_sigma`.
    pub fn new(place: Vector2<f64>, place_sigma: f64, speed_sigma: f64) -> Self {
        let sigmas = Vector4::new(place_sigma, place_sigma, speed_sigma, speed_sigma);
        Self {
            state: Vector4::new(place.x, place.y, 0.0, 0.0),
            covariance: Matrix4::from_diagonal(&sigmas.map(|sigma| sigma * sigma)),
        }
    }

    pub fn place(&self) -> Vector2<f64> {
        self.state.xy()
    }

    pub fn velocity(&self) -> Vector2<f64> {
        Vector2::new(self.state.z, self.state.w)
    }

    pub fn place_covariance(&self) -> Matrix2<f64> {
        self.covariance.fixed_view::<2, 2>(0, 0).into()
    }

    /// The mean of the variances of x and y.
    pub fn place_variance(&self) -> f64 {
        self.place_covariance().trace() / 2.0
    }

    pub fn predict(&mut self, seconds: f64) {
        let transition = for_both_axes(Matrix2::new(1.0, seconds, 0.0, 1.0));
        let mixed = seconds.powi(2) / 2.0;
        let noise = for_both_axes(Matrix2::new(seconds.powi(3) / 3.0, mixed, mixed, seconds));
        self.state = transition * self.state;
        self.covariance = transition * self.covariance * transition.transpose()
            + noise * ACCELERATION_NOISE_M2_S3;
    }

    /// `innovation` is the measured position minus the predicted position. `noise` is the
    /// covariance of the measurement.
    pub fn correct(&mut self, innovation: Vector2<f64>, noise: Matrix2<f64>) {
        let Some(weight) = (self.place_covariance() + noise).try_inverse() else { return };
        let gain = self.covariance.fixed_columns::<2>(0) * weight;
        self.state += gain * innovation;
        self.covariance -= gain * self.covariance.fixed_rows::<2>(0);
    }

    /// Moves the position to another point of the same object. The velocity does not change.
    pub fn shift(&mut self, by: Vector2<f64>) {
        self.state.x += by.x;
        self.state.y += by.y;
    }

    pub fn stop(&mut self) {
        self.state.z = 0.0;
        self.state.w = 0.0;
    }
}

/// Expands a matrix over the position and velocity of one axis, so that it applies to both x and y.
fn for_both_axes(matrix: Matrix2<f64>) -> Matrix4<f64> {
    matrix.kronecker(&Matrix2::identity())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_exact_places_give_the_velocity() {
        let mut filter = Kalman::new(Vector2::new(5e5, 9.3e6), 1e-3, 30.0);
        filter.predict(0.1);
        filter.correct(Vector2::new(2.5, -0.1), Matrix2::identity() * 1e-6);
        assert!((filter.velocity() - Vector2::new(25.0, -1.0)).norm() < 0.01);
        assert!(filter.place_variance() < 2e-6);
    }

    #[test]
    fn with_no_measurement_the_variance_grows_as_the_model_says() {
        let mut filter = Kalman::new(Vector2::zeros(), 0.5, 2.0);
        (0..10).for_each(|_| filter.predict(0.1));
        assert!(
            (filter.place_variance() - (0.25 + 4.0 + ACCELERATION_NOISE_M2_S3 / 3.0)).abs() < 1e-9
        );
    }
}
