"""Commands that evaluate and explain models, train a base model, and check the installation."""

from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Annotated, Literal

import typer

from app.commands.common import (
    Architecture,
    ArchitectureOption,
    DeviceOption,
    ImageDirectoryOption,
    OverwriteOption,
    PrecisionOption,
    ProjectArgument,
    SeedOption,
    enter_project,
    start_runtime,
)
from detector.config.model import create_model_config
from detector.config.training import BASE_TRAINING_CONFIGS
lazy from app.commands.progress import display_progress
lazy from app.reporting.models import format_diagnostics, format_explanation
lazy from app.workflows.inference import evaluate, explain
lazy from app.workflows.models.diagnostics import collect_diagnostics
lazy from app.workflows.training.train import train_base_checkpoint
lazy from detector import Runtime, download_required_weights

commands = typer.Typer()


BackboneName = Literal["dinov2-small", "se-res2net50", "mobilenetv3", "vovnet19"]


@commands.command("evaluate")
def run_evaluate(
    project_directory: ProjectArgument,
    label_path: Annotated[
        Path, typer.Argument(metavar="truth", help="Ground-truth boxes, in any importable format.")
    ],
    image_directory: ImageDirectoryOption,
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Measure the model's average precision for each species."""
    with (
        enter_project(project_directory, writable=False) as project,
        start_runtime(device, precision) as (runtime, progress),
    ):
        scores = evaluate.evaluate_model(
            project, label_path, image_directory, runtime, progress, architecture
        )
    rows = [(name, score.gt_box_count, score.ap50, score.ap) for name, score in scores.items()]
    _, box_counts, ap50_values, ap_values = zip(*rows, strict=True)
    rows.append(("mean", sum(box_counts), mean(ap50_values), mean(ap_values)))
    width = max(map(len, ("species", *scores)))
    print(f"{'species':{width}}  boxes   AP50     AP")
    for name, box_count, ap50, ap in rows:
        print(f"{name:{width}}  {box_count:5}  {ap50:5.1f}  {ap:5.1f}")


@commands.command("explain")
def run_explain(
    project_directory: ProjectArgument,
    image_path: Annotated[Path, typer.Argument(metavar="image", help="Any photo.")],
    output_path: Annotated[Path, typer.Argument(metavar="out", help="The PNG file to write.")],
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Save a Grad-CAM heatmap of a photo's best detection."""
    with (
        enter_project(project_directory, writable=False) as project,
        start_runtime(device) as (runtime, progress),
    ):
        summary = runtime.retry_on_out_of_memory(
            lambda runtime: explain.explain_image(
                project, image_path, output_path, runtime, progress, architecture, overwrite
            ),
            progress,
        )
    print(format_explanation(summary, output_path))


@commands.command("train-base")
def run_train_base(
    voc_directory: Annotated[
        Path, typer.Argument(metavar="vocdir", help="The unpacked VOC2007 trainval folder.")
    ],
    output_path: Annotated[
        Path, typer.Argument(metavar="out", help="The safetensors file to write.")
    ],
    architecture: Annotated[
        Architecture, typer.Option("--model", help="The detector.")
    ] = "ar-fsod",
    backbone: Annotated[
        BackboneName | None, typer.Option("--trunk", help="The backbone. Default: the detector's.")
    ] = None,
    split: Annotated[
        int | None,
        typer.Option("--split", min=1, max=3, help="Exclude a few-shot split's novel classes."),
    ] = None,
    view_count: Annotated[
        int | None, typer.Option("--views", min=1, help="Cropped from VOC; 0.7 MB each.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option("--epochs", min=1, help="Passes over the views.")
    ] = None,
    plain_views: Annotated[
        bool,
        typer.Option("--plain-views", help="No camera-trap augmentation, as for VOC's benchmark."),
    ] = False,
    se_res2net: Annotated[
        bool,
        typer.Option("--se-res2net/--no-se-res2net", help="ar-fsod. Else plain ResNet blocks."),
    ] = True,
    attention: Annotated[
        bool, typer.Option("--attention/--no-attention", help="ar-fsod. Else plain proposals.")
    ] = True,
    support_mining: Annotated[
        bool,
        typer.Option("--support-mining/--no-support-mining", help="orefsdet. Else plain supports."),
    ] = True,
    guidance: Annotated[
        bool, typer.Option("--guidance/--no-guidance", help="orefsdet. Else plain proposals.")
    ] = True,
    dual_scale: Annotated[
        bool, typer.Option("--dual-scale/--no-dual-scale", help="orefsdet. Else one plain region.")
    ] = True,
    prototypes: Annotated[
        bool, typer.Option("--prototypes/--no-prototypes", help="Else FSCE's contrastive loss.")
    ] = True,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a base checkpoint on Pascal VOC2007. Run it again to resume."""
    config = create_model_config(
        architecture,
        backbone,
        se_res2net=se_res2net,
        attention=attention,
        support_mining=support_mining,
        guidance=guidance,
        dual_scale=dual_scale,
        prototypes=prototypes,
    )
    defaults = BASE_TRAINING_CONFIGS[architecture]
    training_config = replace(
        defaults,
        view_count=view_count or defaults.view_count,
        epochs=epochs or defaults.epochs,
        seed=seed,
        split=split,
        plain_views=plain_views,
    )
    with start_runtime(device) as (runtime, progress):
        train_base_checkpoint(
            voc_directory, output_path, config, training_config, runtime, progress, overwrite
        )
    print(f"Saved the base checkpoint to {output_path}.")


@commands.command("doctor")
def run_doctor() -> None:
    """Check this installation. It shows versions, the device, and whether it works offline."""
    rows = format_diagnostics(collect_diagnostics(Runtime.select_device()))
    for heading, text in rows.items():
        print(f"{heading:{max(map(len, rows))}}  {text}")


@commands.command("download")
def run_download(
    source_directory: Annotated[
        Path | None, typer.Option("--from", help="Copy them from this folder, with no internet.")
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--to", help="Save copies in this folder, for another computer.")
    ] = None,
) -> None:
    """Download the two image networks now, to work offline afterwards."""
    with display_progress() as progress:
        download_required_weights(progress, source_directory, output_directory)
    print("RareCam is ready to work offline.")
