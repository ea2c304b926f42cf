"""One package a job: typed settings in, a typed result out."""
