# One job for each data set: its settings take turns in one work folder, and so share stages.
rule run_dataset:
    input:
        existing_inputs,
    output:
        "results/{dataset}/outcomes.json",
    log:
        "logs/{dataset}.log",
    params:
        runs=run_arguments,
    threads: 8
    script:
        "../scripts/run_dataset.py"


rule collect_scores:
    input:
        expand("results/{dataset}/outcomes.json", dataset=DATASETS),
    output:
        "results/scores.csv",
    log:
        "logs/collect_scores.log",
    params:
        names=[dataset["name"] for dataset in DATASETS.values()],
        settings=SETTINGS,
    script:
        "../scripts/collect_scores.py"
