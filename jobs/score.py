"""spark-submit jobs/score.py --model DIR --input PATH --output DIR"""

from sparkcart.cli.app import run_job

if __name__ == "__main__":
    run_job("score")
