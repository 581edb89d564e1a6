"""A live session behind the manual's configuration for nginx."""

import socket
import time

from tests.api.nginx import Nginx
from tests.library.stand_in import say
from tests.live.service import Speaker
from tests.servers import free_port


def test_a_session_passes_through_and_outlasts_the_timeouts_of_plain_requests(
    live_service, tmp_path
):
    api = live_service.start_api(idle_seconds=1)
    with Nginx(tmp_path, free_port(), api.url) as nginx:
        plain = socket.create_connection(("127.0.0.1", nginx.port))
        with Speaker(
            nginx, sock=nginx.trust.wrap_socket(plain, server_hostname="localhost")
        ) as speaker:
            time.sleep(1.5)
            speaker.say(say([3, 1, 4]))
            assert speaker.finish() == [3, 1, 4]
    assert speaker.audio
