"""Drives the installed kernel "tinyrepl" with Jupyter's own client."""

import base64
import unittest
from typing import Any

import jupyter_kernel_test  # type: ignore[import-untyped]

Message = dict[str, Any]


class KernelTest(jupyter_kernel_test.KernelTests):  # type: ignore[misc]
    """The standard checks, which the attributes feed, and ours."""

    kernel_name = "tinyrepl"
    language_name = "go"
    file_extension = ".go"
    code_hello_world = 'fmt.Println("hello, world")'
    code_stderr = 'fmt.Fprintln(os.Stderr, "oh")'
    code_generate_error = 'panic("no")'
    code_inspect_sample = "tensor.Zeros"

    def setUp(self) -> None:
        self.completion_samples = [
            {"text": "tensor.Zeros", "matches": {"Zeros", "ZerosLike"}}
        ]
        self.complete_code_samples = ["1", "x := 1", "func f() {\n}"]
        self.incomplete_code_samples = ["func f() {", "x := `a", "1 +"]
        self.code_execute_result = [{"code": "6*7", "result": "42"}]
        self.code_display_data = [
            {"code": "show.Line(nil, []int{1, 2})", "mime": "image/png"}
        ]
        self.code_history_pattern = "6?7*"
        self.supported_history_operations = ("tail", "range", "search")
        self.flush_channels()

    def collect(self, request: str) -> tuple[Message, list[Message]]:
        """Returns the content of the reply to a request, and its outputs."""
        outputs = []
        while True:
            message = self.kc.get_iopub_msg(timeout=60)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append(message)
        reply = self.kc.get_shell_msg(timeout=60)
        self.assertEqual(reply["parent_header"]["msg_id"], request)
        return reply["content"], outputs

    def value(self, code: str) -> str:
        _, outputs = self.collect(self.kc.execute(code))
        return str(outputs[-1]["content"]["data"]["text/plain"])

    def test_output_keeps_its_order(self) -> None:
        code = 'for range 20000 { fmt.Print("猫é") }; show.Histogram([]int{1}); fmt.Print("end"); 7'
        _, outputs = self.collect(self.kc.execute(code))
        *first, picture, end, result = (m["content"] for m in outputs)
        self.assertEqual("".join(m["text"] for m in first), "猫é" * 20000)
        self.assertTrue(
            base64.b64decode(picture["data"]["image/png"]).startswith(b"\x89PNG")
        )
        self.assertEqual((end["text"], result["data"]["text/plain"]), ("end", "7"))

    def test_live_output_updates_in_place(self) -> None:
        code = 'bar := show.NewBar("<b>", 9); for range 5 { bar.Add(1) }'
        _, outputs = self.collect(self.kc.execute(code))
        self.assertEqual(outputs[0]["msg_type"], "display_data")
        self.assertEqual({m["msg_type"] for m in outputs[1:]}, {"update_display_data"})
        self.assertEqual(
            len({m["content"]["transient"]["display_id"] for m in outputs}), 1
        )
        self.assertIn(
            '&lt;b&gt; <progress value="5"', outputs[-1]["content"]["data"]["text/html"]
        )

    def test_silent(self) -> None:
        reply, outputs = self.collect(self.kc.execute("fmt.Println(1); 2", silent=True))
        self.assertEqual((reply["status"], outputs), ("ok", []))

    def test_only_stored_cells_are_counted(self) -> None:
        count = self.collect(self.kc.execute("n := 20"))[0]["execution_count"]
        for request in [
            self.kc.execute("n++", silent=True),
            self.kc.execute("n++", store_history=False),
            self.kc.execute("", silent=True),
            self.kc.execute(" "),
            self.kc.execute("undefined", silent=True),
        ]:
            self.assertEqual(self.collect(request)[0]["execution_count"], count)
        self.collect(self.kc.execute("// a comment"))
        reply, _ = self.collect(self.kc.execute("panic(n)"))
        self.assertEqual(reply["execution_count"], count + 2)
        self.assertRegex(reply["evalue"], f"^cell {count + 2}:.*22")
        reply, _ = self.collect(self.kc.history(hist_access_type="tail", n=3))
        self.assertEqual(
            [entry[2] for entry in reply["history"]],
            ["n := 20", "// a comment", "panic(n)"],
        )

    def test_user_expressions(self) -> None:
        asked = {
            "a": "u + 1",
            "b": "nope",
            "c": "u++",
            "d": "tensor.Ones(3)[1:].Size()",
        }
        reply, outputs = self.collect(self.kc.execute("u := 5", user_expressions=asked))
        a, b, c, d = (reply["user_expressions"][key] for key in "abcd")
        self.assertEqual(
            a, {"status": "ok", "data": {"text/plain": "6"}, "metadata": {}}
        )
        self.assertEqual((b["status"], c["status"], outputs), ("error", "error", []))
        self.assertIn("undefined: nope", b["evalue"])
        self.assertEqual((d["data"]["text/plain"], self.value("u")), ("2", "5"))

    def test_a_silent_request_does_not_take_later_output(self) -> None:
        code = 'go func() { time.Sleep(time.Second); fmt.Print("late") }()'
        request = self.kc.execute(code)
        self.collect(request)
        self.kc.execute("", silent=True, reply=True, timeout=60)
        while (message := self.kc.get_iopub_msg(timeout=60))["msg_type"] != "stream":
            pass
        self.assertEqual(message["parent_header"]["msg_id"], request)

    def test_a_comm_is_closed(self) -> None:
        content = {"comm_id": "7", "target_name": "jupyter.widget.control", "data": {}}
        self.kc.shell_channel.send(self.kc.session.msg("comm_open", content))
        self.kc.get_iopub_msg(timeout=60)  # busy
        message = self.kc.get_iopub_msg(timeout=60)
        self.assertEqual(message["msg_type"], "comm_close")
        self.assertEqual(message["content"], {"comm_id": "7", "data": {}})
        self.assertEqual(self.value("1"), "1")

    def test_a_malformed_request_is_answered(self) -> None:
        message = self.kc.session.msg("execute_request", {"code": 1})
        self.kc.shell_channel.send(message)
        self.assertIn("malformed", self.collect(message["msg_id"])[0]["evalue"])

    def test_the_queue_may_outlive_an_error(self) -> None:
        failing = self.kc.execute("undefined", stop_on_error=False)
        queued = self.kc.execute("1")
        self.assertEqual(self.collect(failing)[0]["status"], "error")
        self.assertEqual(self.collect(queued)[0]["status"], "ok")

    def test_error_names_its_cell_and_aborts_the_queue(self) -> None:
        code = "time.Sleep(300 * time.Millisecond)\ntensor.Ones(2, 3).MatMul(tensor.Ones(4, 5))"
        failing, queued = self.kc.execute(code), self.kc.execute("1")
        reply, _ = self.collect(failing)
        self.assertRegex(
            reply["evalue"], f"^cell {reply['execution_count']}:2:.*MatMul"
        )
        self.assertEqual(self.collect(queued)[0]["status"], "aborted")
        self.assertEqual(self.value("1"), "1")

    def test_offsets_count_characters(self) -> None:
        code = '_ = "猫😀"; strings.ToUp + 1'
        reply, _ = self.collect(self.kc.complete(code, len(code) - 4))
        self.assertEqual(code[reply["cursor_start"] : reply["cursor_end"]], "ToUp")
        self.assertIn("ToUpper", reply["matches"])

    def test_interrupt_keeps_variables(self) -> None:
        request = self.kc.execute('kept := 5\nfmt.Println("looping")\nfor {}')
        while self.kc.get_iopub_msg(timeout=60)["msg_type"] != "stream":
            pass
        self.km.interrupt_kernel()
        self.assertEqual(self.collect(request)[0]["ename"], "Interrupted")
        self.assertEqual(
            self.collect(self.kc.execute("os.Exit(3)"))[0]["status"], "error"
        )
        self.assertEqual(self.value("kept"), "5")

    def test_a_dependency_of_the_module_is_imported(self) -> None:
        code = 'import "gonum.org/v1/gonum/floats"\nfloats.Sum([]float64{1, 2})'
        self.assertEqual(self.value(code), "3")
        self.kc.complete("floats.SumC")
        matches = self.kc.get_shell_msg(timeout=60)["content"]["matches"]
        self.assertEqual(matches, ["SumCompensated"])

    def test_restart_forgets(self) -> None:
        self.assertEqual(self.value("lost := 1; lost"), "1")
        process = getattr(self.km.provisioner, "process", None)
        assert process is not None
        self.km.restart_kernel()
        self.assertEqual(process.returncode, 0)
        self.kc.wait_for_ready(timeout=60)
        reply, _ = self.collect(self.kc.execute("lost"))
        self.assertIn("cell 1:1:1: undefined: lost", reply["evalue"])

    def test_wrong_signature_is_ignored(self) -> None:
        self.value("safe := true; safe")
        key, self.kc.session.key = self.kc.session.key, b"wrong"
        self.kc.execute("safe = false")
        self.kc.session.key = key
        self.assertEqual(self.value("safe"), "true")

    def test_heartbeat(self) -> None:
        with self.km.connect_hb() as socket:
            socket.send(b"ping")
            self.assertTrue(socket.poll(60_000))
            self.assertEqual(socket.recv(), b"ping")


if __name__ == "__main__":
    unittest.main()
