package seawall.http;

import java.net.URI;
import java.net.http.HttpClient;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import seawall.RequestContext;
import seawall.SeawallHeaders;
import seawall.Staleness;
import seawall.failure.FailureCode;
import seawall.failure.PlatformException;

/**
 * Calls dependencies through the gateway, which does all the retrying, limiting and reconciling. Make one and share it.
 * A call blocks for no longer than its context's budget and 100 ms. An interrupt ends it, and stays set.
 */
public final class SeawallClient {
    private static final Duration CONNECT_TIME = Duration.ofSeconds(2);
    private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(50);
    private static final long LONGEST_PAUSE_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final Gateway gateway;

    /** For a gateway that has no {@code clients}. */
    public SeawallClient(URI gateway) {
        this(gateway, null);
    }

    /** With this client's token. */
    public SeawallClient(URI gateway, String token) {
        this(gateway, token,
                HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).connectTimeout(CONNECT_TIME).build());
    }

    /** Over your own {@code http}, which must not follow redirects. {@code token} may be null. */
    public SeawallClient(URI gateway, String token, HttpClient http) {
        this.gateway = new Gateway(gateway, token, http);
    }

    /**
     * Makes a call that the policy has as a {@code read}.
     *
     * @throws PlatformException if it failed, and no fallback stands in. If the gateway's answer is lost, and the
     *     method is not GET, HEAD or OPTIONS, that is {@code UNKNOWN_EXTERNAL_OUTCOME}: the call may be a write
     */
    public ReadResult<Answer> read(RequestContext context, Call call) {
        Answer answer = keyless(context, call);
        if (answer.header(SeawallHeaders.ATTEMPT) != null) {
            context.notes().noteAnswer(answer::header);
        }
        // The gateway names the correlation id in every answer, so this failure is that of something on the way.
        if (call.mayWrite() && answer.status() >= 500 && answer.header(SeawallHeaders.CORRELATION) == null) {
            throw Failures.unconfirmed("something before the gateway answered " + answer.status());
        }
        Optional<PlatformException> problem = Failures.problem(answer);
        // The gateway sets this if the policy's rules say that the status misleads.
        String outcome = problem.isPresent() ? null : answer.header(SeawallHeaders.OUTCOME);
        if (outcome == null ? answer.status() / 100 == 2 || answer.status() == 304 : outcome.equals("applied")) {
            return Staleness.of(answer::header)
                    .<ReadResult<Answer>>map(staleness -> new ReadResult.Degraded<>(answer, staleness, context.notes()))
                    .orElseGet(() -> new ReadResult.Fresh<>(answer));
        }
        if (call.mayWrite() && "unknown".equals(outcome)) {
            throw Failures.unconfirmed("its answer, " + answer.status() + ", does not say");
        }
        boolean isMissOfFailedCache = answer.status() == 404 && answer.header(SeawallHeaders.DEGRADED) != null;
        if (!isMissOfFailedCache && (problem.isPresent() || Failures.mayPass(answer) || "unknown".equals(outcome))) {
            throw problem.orElseGet(() -> Failures.unavailable(call, answer));
        }
        return new ReadResult.Refused<>(answer);
    }

    /**
     * Makes a call that the policy has as {@code idempotent}, such as an upsert.
     *
     * @throws PlatformException unless it succeeded. It may have been applied even so
     */
    public Answer idempotent(RequestContext context, Call call) {
        context.notes().noteChange();
        ReadResult<Answer> result = read(context, call);
        // "See other" is how some APIs say that it is done.
        return result instanceof ReadResult.Refused<Answer> other && other.answer().status() == 303
                ? other.answer() : result.fresh();
    }

    /**
     * Makes a write, or has it answered from the ledger. Repeating it with the same key, tenant and actor is always
     * safe, on any gateway that shares the store.
     *
     * @throws seawall.failure.ValidationFailure if the request is malformed, or the key belongs to another. That says
     *     nothing of the key
     */
    public WriteResult write(RequestContext context, String idempotencyKey, Call call) {
        WriteAnswers answers = new WriteAnswers(call, Objects.requireNonNull(idempotencyKey, "idempotencyKey"));
        WriteResult result;
        try {
            // It goes even with no budget left: the gateway then sends nothing, and says what is known of the key.
            result = answers.read(gateway.exchange(context, call, idempotencyKey), id -> isRejected(context, id));
        } catch (Gateway.NoAnswer lost) {
            result = answers.lost(lost);
        }
        if (result instanceof WriteResult.Applied || result instanceof WriteResult.Unknown) {
            context.notes().noteChange();
        }
        return result;
    }

    /** The record of one of the tenant's keys. Having none is no proof, since a request may be on its way. */
    public Optional<WriteStatus> status(RequestContext context, String dependency, String idempotencyKey) {
        return lookUp(context,
                Call.get("_seawall", "attempts").query("dependency", dependency).query("key", idempotencyKey));
    }

    /** One of the tenant's records, by its id. */
    public Optional<WriteStatus> status(RequestContext context, UUID attemptId) {
        return lookUp(context, Call.get("_seawall", "attempts", attemptId.toString()));
    }

    /**
     * Reads a key's record until it is settled, and sends no write. It gives {@link Outcome#UNKNOWN} if the budget ends
     * or the thread is interrupted first. It waits through a gateway's restart.
     */
    public Outcome awaitSettlement(RequestContext context, String dependency, String idempotencyKey) {
        return await(context, () -> status(context, dependency, idempotencyKey), false);
    }

    /**
     * The same, for a write that has just been called unknown. If no gateway has named its record, the request may
     * still be on its way, so this never gives {@link Outcome#NOT_APPLIED}: that could be an earlier send's.
     */
    public Outcome awaitSettlement(RequestContext context, WriteResult.Unknown write) {
        // The id is the surer way, since the policy may have taken the key from the body or another header.
        if (write.attemptId().isPresent()) {
            return await(context, () -> status(context, write.attemptId().get()), false);
        }
        var failure = write.failure();
        return await(context, () -> status(context, failure.externalSystem(), failure.idempotencyKey()), true);
    }

    private Outcome await(RequestContext context, Supplier<Optional<WriteStatus>> record, boolean mayYetArrive) {
        long pauseNanos = FIRST_PAUSE_NANOS;
        while (!context.timeoutBudget().expired()) {
            Outcome outcome = outcomeNow(record);
            if (outcome != Outcome.UNKNOWN && !(outcome == Outcome.NOT_APPLIED && mayYetArrive)) {
                return outcome;
            }
            try {
                TimeUnit.NANOSECONDS.sleep(Math.min(pauseNanos, context.timeoutBudget().remaining().toNanos()));
            } catch (InterruptedException interrupted) {
                Thread.currentThread().interrupt();
                break;
            }
            pauseNanos = Math.min(2 * pauseNanos, LONGEST_PAUSE_NANOS);
        }
        return Outcome.UNKNOWN;
    }

    private static Outcome outcomeNow(Supplier<Optional<WriteStatus>> record) {
        try {
            return record.get().map(WriteStatus::outcome).orElse(Outcome.UNKNOWN);
        } catch (PlatformException failure) {
            if (failure.retryable() || Thread.currentThread().isInterrupted()) {
                return Outcome.UNKNOWN;
            }
            throw failure;
        }
    }

    /** If the ledger cannot say, "not applied" is true all the same, and a repeat will show the rejection. */
    private boolean isRejected(RequestContext context, UUID attemptId) {
        try {
            return status(context, attemptId).filter(record -> record.outcome() == Outcome.REJECTED).isPresent();
        } catch (PlatformException unanswered) {
            return false;
        }
    }

    private Optional<WriteStatus> lookUp(RequestContext context, Call call) {
        Answer answer = keyless(context, call);
        Optional<WriteStatus> found = answer.status() == 200 ? WriteStatus.of(answer) : Optional.empty();
        if (found.isEmpty()) {
            PlatformException failure = Failures.problem(answer).orElseGet(() -> Failures.unavailable(call, answer));
            if (failure.failureCode() != FailureCode.NOT_FOUND) {
                throw failure;
            }
        }
        return found;
    }

    private Answer keyless(RequestContext context, Call call) {
        context.timeoutBudget().throwIfExpired("a call");
        try {
            return gateway.exchange(context, call, null);
        } catch (Gateway.NoAnswer lost) {
            throw lost.failure(call);
        }
    }
}
