from sidecart.streams.kafka.broker import VERSION, version_for


def format_folder(data):
    (data / "log").mkdir(parents=True)
    (data / "log/meta.properties").touch()


def test_a_folder_keeps_the_kafka_that_made_it(tmp_path):
    new = tmp_path / "new"
    assert version_for(new) == VERSION
    format_folder(new)
    format_folder(released := tmp_path / "released")
    assert (version_for(new), version_for(released)) == (VERSION, "4.4.0")
