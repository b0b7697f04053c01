"""The examples of sparse coding do as well as the manual says, beside scikit-image."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_tv_chambolle, inpaint_biharmonic

pytestmark = pytest.mark.docs


def psnr(image, example):
    return peak_signal_noise_ratio(example["original"], image.clip(0, 255).astype(float), data_range=255)


def test_inpainting_is_within_a_decibel_of_biharmonic(run):
    example = run("inpaint")
    peer = inpaint_biharmonic(example["damaged"], ~example["known"], channel_axis=-1)
    assert psnr(example["filled"], example) > psnr(peer, example) - 1


def test_denoising_beats_total_variation_at_any_weight(run):
    example = run("denoise")
    peers = [denoise_tv_chambolle(example["noisy"], weight, channel_axis=-1) for weight in range(5, 45, 5)]
    assert psnr(example["denoised"], example) > max(psnr(peer, example) for peer in peers)


def test_planted_waveforms_are_found(run):
    assert run("signals")["likeness"].max(axis=1).min() > 0.9


def test_most_features_of_video_move(run):
    def likeness(feature, dy, dx):
        """Of each frame, shifted, to the next."""
        earlier, later = feature[:-1, 1 - dy : 7 - dy, 1 - dx : 7 - dx], feature[1:, 1:7, 1:7]
        return np.corrcoef(earlier.ravel(), later.ravel())[0, 1]

    moves = [
        max(likeness(feature, *step) for step in [(0, 1), (0, -1), (1, 0), (-1, 0)])
        > max(0.8, likeness(feature, 0, 0))
        for feature in run("video")["features"]
    ]
    assert np.mean(moves) > 0.6


def test_a_pipeline_classifies_better_than_on_pixels(run):
    example = run("pipeline")
    assert example["accuracy"] > max(0.97, example["baseline"])
