# Rscript harness.R FOLDER SCRIPT: gives a peer's script its input and a way to report.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
data <- read.csv(file.path(folder, "data.csv"), stringsAsFactors = TRUE)
settings <- jsonlite::fromJSON(file.path(folder, "settings.json"))

now <- function() proc.time()[["elapsed"]]

# The first line of output starts the caller's time limit.
begin <- function() {
  cat("begun\n")
  flush(stdout())
}

# Written at once, so that a run that is stopped keeps what it had.
report <- function(...) {
  record <- jsonlite::toJSON(list(...), auto_unbox = TRUE, digits = NA, na = "null")
  cat(record, "\n", sep = "", file = file.path(folder, "records"), append = TRUE)
}

set.seed(0)
source(arguments[2])
