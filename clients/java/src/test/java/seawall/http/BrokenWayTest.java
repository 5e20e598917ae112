package seawall.http;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static seawall.testbed.LoopbackServer.HANG_UP;
import static seawall.testbed.LoopbackServer.reply;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpRequest;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import seawall.RequestContext;
import seawall.failure.PlatformException;
import seawall.failure.InfrastructureFailure;
import seawall.failure.TimeoutFailure;
import seawall.failure.TransientDependencyFailure;
import seawall.failure.UnknownExternalOutcomeFailure;
import seawall.failure.ValidationFailure;
import seawall.testbed.LoopbackServer;
import seawall.testbed.Stack;

/** Something between the client and the gateway answers in its place, or breaks its answer. */
class BrokenWayTest {
    private static final Call CHARGE = Call.post("payment", "charges").json("{}");
    private static final Call READ = Call.get("payment", "a");
    private static final String HALF = "HTTP/1.1 200 OK\r\nSeawall-Outcome: applied\r\nContent-Length: 9\r\n\r\nhalf";

    private final RequestContext context = Stack.context();
    private final AtomicInteger requests = new AtomicInteger();

    static Stream<String> answersThatSettleNothing() {
        return Stream.of(reply(502, "<html>"), reply(503, ""), reply(200, "sign in"), reply(202, ""), reply(404, ""),
                reply(429, ""), reply(307, "", "Location: /elsewhere"), reply(200, "", "Seawall-Outcome: perhaps"),
                reply(503, "{\"a\":", "Seawall-Error: CIRCUIT_OPEN", "Seawall-Outcome: unknown", "Seawall-Attempt: x"),
                HANG_UP, HALF + HANG_UP, "not HTTP\r\n\r\n" + HANG_UP,
                "HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n" + HANG_UP);
    }

    private LoopbackServer answering(String answer) throws Exception {
        return new LoopbackServer(request -> {
            requests.incrementAndGet();
            return answer;
        });
    }

    @ParameterizedTest
    @MethodSource("answersThatSettleNothing")
    void aWriteIsUnknownAndIsNotSentAgain(String answer) throws Exception {
        try (LoopbackServer proxy = answering(answer)) {
            WriteResult result = new SeawallClient(proxy.uri()).write(context, "k", CHARGE);
            assertFalse(assertInstanceOf(WriteResult.Unknown.class, result).queued());
            assertEquals(1, requests.get());
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {HANG_UP, HALF + HANG_UP, "HTTP/1.1 502 X\r\nContent-Length: 0\r\n\r\n"})
    void aCallWithoutAKeyWhoseAnswerIsLostNeverLooksSafeToRepeat(String answer) throws Exception {
        try (LoopbackServer proxy = answering(answer)) {
            SeawallClient seawall = new SeawallClient(proxy.uri());
            assertThrows(UnknownExternalOutcomeFailure.class, () -> seawall.read(context, CHARGE));
            assertThrows(UnknownExternalOutcomeFailure.class, () -> seawall.idempotent(context, CHARGE));
            assertEquals(2, requests.get());
            assertThrows(TransientDependencyFailure.class, () -> seawall.read(context, READ));
        }
    }

    @ParameterizedTest
    @CsvSource({"200, not-applied, DEPENDENCY_REJECTED", "200, unknown, UNKNOWN_EXTERNAL_OUTCOME",
        "409, unknown, UNKNOWN_EXTERNAL_OUTCOME"})
    void anIdempotentCallGoesByItsOutcomeAndNotByItsStatus(int status, String outcome, String code) throws Exception {
        try (LoopbackServer gateway = answering(reply(status, "{}", "Seawall-Outcome: " + outcome))) {
            SeawallClient seawall = new SeawallClient(gateway.uri());
            assertEquals(code, assertThrows(PlatformException.class, () -> seawall.idempotent(context, CHARGE)).code());
        }
    }

    @Test
    void aCacheThatHasFailedIsAMiss() throws Exception {
        String miss = reply(404, "{\"code\": \"NOT_FOUND\"}", "Seawall-Error: NOT_FOUND", "Seawall-Degraded: TIMEOUT");
        try (LoopbackServer gateway = answering(miss)) {
            assertInstanceOf(ReadResult.Refused.class, new SeawallClient(gateway.uri()).read(context, READ));
        }
    }

    @Test
    void aCallWithoutAKeyThatNeverLeftMayBeRepeated() throws Exception {
        // It holds the port, and does not listen on it.
        try (Socket bound = new Socket()) {
            bound.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
            SeawallClient seawall = new SeawallClient(URI.create("http://127.0.0.1:" + bound.getLocalPort()));
            assertThrows(TransientDependencyFailure.class, () -> seawall.idempotent(context, CHARGE));
        }
    }

    @Test
    void aRequestOfYourOwnNeedsAKeyUnlessItIsRepeatable() {
        var post = HttpRequest.newBuilder(URI.create("http://127.0.0.1/")).POST(HttpRequest.BodyPublishers.noBody());
        assertThrows(IllegalStateException.class, () -> ContextPropagation.onRequest(context, post));
        assertEquals("POST", ContextPropagation.onRepeatableRequest(context, post).method());
        assertEquals("POST", ContextPropagation.onRequest(context, post.setHeader("Idempotency-Key", "k")).method());
        assertThrows(ValidationFailure.class,
                () -> ContextPropagation.onRequest(context, post.setHeader("Idempotency-Key", "Zoë")));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", HALF})
    void aWaitForAHeadOrABodyEndsWithTheBudget(String answer) throws Exception {
        try (LoopbackServer proxy = answering(answer)) {
            SeawallClient seawall = new SeawallClient(proxy.uri());
            Duration brief = Duration.ofMillis(300);
            assertInstanceOf(WriteResult.Unknown.class, seawall.write(context.atMost(brief), "k", CHARGE));
            assertThrows(TimeoutFailure.class, () -> seawall.read(context.atMost(brief), READ));
            assertEquals(Outcome.UNKNOWN, seawall.awaitSettlement(context.atMost(brief), "payment", "k"));
        }
    }

    @Test
    void aBodyThatIsCutShortOrTooLargeIsNoValue() throws Exception {
        for (String answer : new String[] {HALF + HANG_UP, reply(200, "x".repeat((16 << 20) + 1))}) {
            try (LoopbackServer proxy = answering(answer)) {
                assertThrows(TransientDependencyFailure.class,
                        () -> new SeawallClient(proxy.uri()).read(context, READ));
            }
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {200, 404})
    void aStrangersAnswerIsNotTakenForTheLedgers(int status) throws Exception {
        try (LoopbackServer proxy = answering(reply(status, "<html>"))) {
            assertThrows(TransientDependencyFailure.class,
                    () -> new SeawallClient(proxy.uri()).status(context, "payment", "k"));
        }
    }

    @Test
    void aWaitForSettlementOutlastsAnOutage() throws Exception {
        String record = reply(200, "{\"tries\":[{\"outcome\":\"unknown\"}],\"outcome\":\"applied\",\"id\":\""
                + UUID.randomUUID() + "\"}");
        try (var proxy = new LoopbackServer(request -> requests.incrementAndGet() < 4 ? HANG_UP : record)) {
            assertEquals(Outcome.APPLIED, new SeawallClient(proxy.uri()).awaitSettlement(context, "payment", "k"));
        }
    }

    @Test
    void anEarlierSendsRecordDoesNotSettleARequestThatIsStillOnItsWay() throws Exception {
        String record = "{\"outcome\":\"%s\",\"id\":\"" + UUID.randomUUID() + "\"}";
        try (var proxy = new LoopbackServer(request -> request.method().equals("POST") ? reply(504, "")
                : reply(200, record.formatted(requests.incrementAndGet() < 3 ? "not-applied" : "applied")))) {
            SeawallClient seawall = new SeawallClient(proxy.uri());
            var unknown = assertInstanceOf(WriteResult.Unknown.class, seawall.write(context, "k", CHARGE));
            assertEquals(Outcome.APPLIED, seawall.awaitSettlement(context, unknown));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"204 X", "200 X\r\nContent-Length: 0", "200 X\r\nTransfer-Encoding: chunked\r\n\r\n0"})
    void anEmptyBodyIsAWholeAnswer(String answer) throws Exception {
        try (LoopbackServer proxy = answering("HTTP/1.1 " + answer + "\r\n\r\n")) {
            assertEquals("", new SeawallClient(proxy.uri()).read(context, READ).fresh().text());
        }
    }

    @Test
    void anInterruptLeavesAWriteUnknownAndStaysSet() throws Exception {
        Thread caller = Thread.currentThread();
        try (LoopbackServer proxy = new LoopbackServer(request -> {
            requests.incrementAndGet();
            caller.interrupt();
            return "";
        })) {
            SeawallClient seawall = new SeawallClient(proxy.uri());
            var unknown = assertInstanceOf(WriteResult.Unknown.class, seawall.write(context, "k", CHARGE));
            assertEquals(Outcome.UNKNOWN, seawall.awaitSettlement(context, unknown));
            assertThrows(InfrastructureFailure.class, () -> seawall.read(context, READ));
            assertTrue(Thread.interrupted());
            assertEquals(1, requests.get());
        }
    }
}
