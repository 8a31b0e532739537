//! A matrix of weights, with the quickest product that this processor has for it.

#[cfg(target_arch = "x86_64")]
mod avx2;

use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{Device, Module, Result, Tensor};

#[derive(Clone)]
pub enum Matrix {
    Candle(QMatMul),
    #[cfg(target_arch = "x86_64")]
    Tiled(std::sync::Arc<avx2::Tiled>),
}

impl Matrix {
    pub fn new(weights: QTensor) -> Result<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(tiled) = avx2::Tiled::new(&weights)? {
            return Ok(Self::Tiled(tiled.into()));
        }
        QMatMul::from_qtensor(weights).map(Self::Candle)
    }

    /// Each of `inputs`' rows, times its transpose.
    pub fn apply(&self, inputs: &Tensor) -> Result<Tensor> {
        match self {
            Self::Candle(matrix) => matrix.forward(inputs),
            #[cfg(target_arch = "x86_64")]
            Self::Tiled(matrix) => {
                let products = matrix.apply(&inputs.flatten_all()?.to_vec1()?);
                Tensor::from_vec(products, (inputs.dim(0)?, ()), &Device::Cpu)
            }
        }
    }

    pub fn rows(&self, numbers: &[u32]) -> Result<Tensor> {
        match self {
            Self::Candle(matrix) => matrix.embedding(&Tensor::new(numbers, &Device::Cpu)?),
            #[cfg(target_arch = "x86_64")]
            Self::Tiled(matrix) => {
                let rows = numbers.iter().flat_map(|number| matrix.row(*number as usize));
                Tensor::from_vec(rows.collect(), (numbers.len(), ()), &Device::Cpu)
            }
        }
    }
}

#[test]
fn it_gives_what_candle_gives_for_any_number_of_rows() -> Result<()> {
    fastrand::seed(1);
    let random = |rows: usize| {
        let values = std::iter::repeat_with(|| fastrand::f32() - 0.5).take(rows * 96);
        Tensor::from_vec(values.collect(), (rows, 96), &Device::Cpu)
    };
    let gap = |one: Tensor, other: Tensor| (one - other)?.abs()?.max_all()?.to_scalar::<f32>();
    for outputs in [8, 136, 13] {
        let weights = random(outputs)?;
        let quantised = || QTensor::quantize(&weights, candle_core::quantized::GgmlDType::Q8_0);
        let (ours, plain) = (Matrix::new(quantised()?)?, quantised()?.dequantize(&Device::Cpu)?);
        for count in 1..10 {
            let inputs = random(count)?;
            assert!(gap(ours.apply(&inputs)?, inputs.matmul(&plain.t()?)?)? < 0.02);
        }
        assert_eq!(gap(ours.rows(&[7])?, plain.narrow(0, 7, 1)?)?, 0.0);
    }
    Ok(())
}
