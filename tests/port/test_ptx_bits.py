"""Ported PTX and intrinsics give the bits of the real ones."""

import functools

import pytest
import torch

from amd.emulator import emulated_backend
from any3d.runtime.devices import serving
from conftest import needs_emulator
from port import ptx_inputs, ptx_sample
from port.ptx_forms import FAMILIES, asm
from port.ptx_programs import as_tensor, differences, results_on_device, results_on_host, write

on_nvidia = pytest.mark.skipif(torch.version.cuda is None, reason="only NVIDIA runs PTX")
each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(params=[pytest.param(a, marks=[needs_emulator, pytest.mark.emulated]) for a in ("gfx1100", "gfx942")])
def emulator(request):
    with serving(torch.device("cpu"), emulated_backend(request.param)):
        yield


@functools.cache
def all_inputs(device):
    return as_tensor(ptx_inputs.inputs(ptx_inputs.ALL_ROWS), device)


@on_nvidia
@each_family
def test_equals_the_real_instruction_on_edge_values_and_a_million_random_ones(family, gpu, tmp_path):
    forms, inputs = FAMILIES[family], all_inputs(gpu)
    real = results_on_device(write(tmp_path / "real", forms, ported=False), forms, inputs)
    ported = results_on_device(write(tmp_path / "ported", forms, ported=True), forms, inputs)
    pairs = zip(forms, ported, real, strict=True)
    assert not [line for form, got, expected in pairs for line in differences(form, inputs, got, expected)]


@each_family
def test_equals_the_recorded_results_on_the_host(family, tmp_path):
    forms, inputs = ptx_sample.sampled(family), ptx_sample.inputs()
    for form, got in zip(forms, results_on_host(write(tmp_path, forms, ported=True), forms, inputs), strict=True):
        first, checksum = ptx_sample.recorded()[form.key]
        assert not differences(form, inputs, got[: len(first)], first)
        assert ptx_sample.checksum(got) == checksum, form.code


@each_family
def test_equals_the_recorded_results_on_amd(family, emulator, tmp_path):
    forms, inputs = ptx_sample.sampled(family), ptx_sample.inputs()[..., : ptx_sample.KEPT_ROWS].contiguous()
    pairs = zip(forms, results_on_device(write(tmp_path, forms, ported=True), forms, inputs), strict=True)
    recorded = ptx_sample.recorded()
    assert not [line for form, got in pairs for line in differences(form, inputs, got, recorded[form.key].first)]


def check_lane_registers(folder, device, ported):
    lane = torch.arange(128) % 32
    below, up_to = 2**lane - 1, 2 ** (lane + 1) - 1
    masks = {"eq": 2**lane, "lt": below, "le": up_to, "gt": 2**32 - 1 - up_to, "ge": 2**32 - 1 - below}
    expected = {"%%laneid": lane} | {f"%lanemask_{relation}": mask for relation, mask in masks.items()}
    forms = [asm(f"mov.u32 %0, {register};", "r") for register in expected]
    results = results_on_device(write(folder, forms, ported=ported), forms, lane.to(device))
    assert [result.tolist() for result in results] == [values.tolist() for values in expected.values()]


@on_nvidia
@pytest.mark.parametrize("ported", [False, True])
def test_lane_registers(ported, gpu, tmp_path):
    check_lane_registers(tmp_path, gpu, ported)


def test_lane_registers_count_32_lanes_on_amd(emulator, tmp_path):
    check_lane_registers(tmp_path, "cpu", ported=True)
