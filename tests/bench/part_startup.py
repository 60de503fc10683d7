"""From start to exit, on a capture of ten packets."""
from harness import SOURCE, Bench, query_first_row, remove_database, require


def run(bench: Bench) -> None:
    capture, db = bench.work_directory / "ten.pcap", bench.work_directory / "ten.db"
    bench.run_once(["tcpdump", "-r", SOURCE / "etc/sample.pcap", "-c", 10, "-w", "-"], output=capture)
    command = [bench.get_program("ntcd"), "-r", capture, "--db", db]
    new_database_run = bench.run_fastest(command, lambda: remove_database(db), repeats=20)
    require(query_first_row(db, "SELECT sum(client_packets + server_packets) FROM flows") == (10,), "ntcd lost packets")
    bench.print_metric("into a new database", new_database_run.seconds * 1000, "ms", maximum=30)
    bench.print_metric("into a database that exists", bench.run_fastest(command, repeats=20).seconds * 1000, "ms",
                       maximum=30)
