"""spark-submit jobs/train.py --input PATH --label COLUMN --model DIR"""

from sparkcart.cli.app import run_job

if __name__ == "__main__":
    run_job("train")
