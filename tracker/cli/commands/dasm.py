"""`asmtrack dasm`: train or search as a DASM configuration file says."""

import argparse
from dataclasses import replace

from tracker.cli.commands.fit import fit_images
from tracker.cli.commands.train import apply_dataset_defaults, build_and_save_model
from tracker.cli.console import print_message
from tracker.cli.datasets import read_dataset
from tracker.cli.options import add_force_option, add_jobs_option, add_origin_option
lazy from asm.appearance.schedules import with_search
lazy from asm.datasets.loading import list_dataset_files
lazy from asm.detection.base import Detector
lazy from asm.detection.opencv import ViolaJones
lazy from asm.files import PathLike
lazy from asm.formats.dasm_config import DasmConfig, read_dasm_config
lazy from asm.formats.model_file import load_model
lazy from asm.formats.model_text import model_text
lazy from asm.outputs import check_outputs
lazy from asm.training.classical_settings import THESIS
lazy from asm.training.train import TrainConfig, train
lazy from tracker.batch.image_outputs import write_result_bytes
lazy from tracker.batch.images import ImageFitter
lazy from tracker.bundled import default_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="an INI file with a [DASM_Config] section")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the settings in effect")
    add_origin_option(parser)
    add_jobs_option(parser)
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    config = read_dasm_config(args.config)
    for key in config.ignored:
        print_message(f"Ignoring {key}, an unsupported detector, in favor of detector-vj")
    if args.verbose:
        for name, value in vars(config).items():
            print_message(f"{name}: {value}")
    detector = ViolaJones(config.cascade) if config.cascade else None
    inputs = [path for path in (args.config, config.cascade, config.parts_path) if path]
    return (_train_model if config.train else _search_images)(args, config, detector, inputs)


def _train_model(
    args: argparse.Namespace, config: DasmConfig, detector: Detector | None, inputs: list[PathLike]
) -> int:
    settings = replace(THESIS, **config.settings)  # type: ignore[arg-type]
    dataset = read_dataset([config.input_dir], config.parts_path, args.origin)
    training = apply_dataset_defaults(dataset, TrainConfig(settings, detector, validation=0), args.jobs)
    text_path = f"{config.model_path}.txt"
    check_outputs(
        [config.model_path, text_path],
        list_dataset_files(dataset, config.input_dir, *inputs),
        force=args.force,
    )
    exit_code = build_and_save_model(
        config.model_path, dataset, lambda progress: train(dataset, training, progress=progress), args.force
    )
    text = "".join(f"{line}\n" for line in model_text(load_model(config.model_path)))
    write_result_bytes(text_path, text.encode(), args.force)
    print_message(f"Wrote the model as text to {text_path}")
    return exit_code


def _search_images(
    args: argparse.Namespace, config: DasmConfig, detector: Detector | None, inputs: list[PathLike]
) -> int:
    model = with_search(load_model(config.model_path), variance=config.variance, only_1d=config.only_1d)
    fitter = ImageFitter(
        model,
        detector or default_detector(model),
        model if config.stacked else None,
        origin=args.origin,
        keep_rejected=True,  # DASM writes a result for every detection
    )
    return fit_images(
        fitter, [config.input_dir], config.out_dir, [*inputs, config.model_path], args.jobs, args.force
    )
