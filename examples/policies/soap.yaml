# A SOAP 1.1 service. The order service is invented: its URL, actions, header and messages stand for those in your WSDL.
# Call it as POST /orders/OrderService, with a SOAPAction and, for a write, an Idempotency-Key.
#
# The faults and SOAPAction were checked against:
#   Simple Object Access Protocol (SOAP) 1.1, sections 4.4 and 6   https://www.w3.org/TR/2000/NOTE-SOAP-20000508
resilience:
  dependencies:
    orders:
      url: ${SOAP_URL:-https://orders.example/soap}
      headers: {Authorization: "Basic ${SOAP_CREDENTIALS}"} # user:password in Base64
      timeout: 20s
      # This service files each order under this header's value, and does not deduplicate: so no dedupeWindow.
      key: {header: Order-Reference}
      # Every fault is a 500. The prefix of its code varies, so the rules leave it out.
      answers:
        # The message is at fault. SOAP does not promise that nothing was done: confirm that for your service.
        - {status: 500, contains: ":Client</faultcode>", is: rejected}
        - {status: 500, contains: ":MustUnderstand</faultcode>", is: rejected}
        - {status: 500, contains: ":VersionMismatch</faultcode>", is: rejected}
        # Each subcode needs its own rule. Without this one, asking for a missing order would count against the breaker.
        - {status: 500, contains: ":Client.OrderNotFound</faultcode>", is: rejected}
        # Any other fault, even with a 200, may have come halfway through.
        - {contains: "</faultcode>", is: unknown}
        - {status: 2xx, contains: "Envelope>", is: applied}
        - {status: 2xx, is: unknown} # a maintenance page, say
      # An action that is not listed is a write, and goes to an operator if its outcome is unknown.
      operations:
        find-order:
          match: POST /OrderService
          when: {header: {SOAPAction: "urn:example:orders#FindOrder"}}
          effect: read
        place-order:
          match: POST /OrderService
          when: {header: {SOAPAction: "urn:example:orders#PlaceOrder"}}
          reconcile:
            lookup: POST /OrderService
            headers: {SOAPAction: '"urn:example:orders#FindOrder"'}
            body: >-
              <s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
              <FindOrder xmlns="urn:example:orders"><reference>{key}</reference></FindOrder>
              </s:Body></s:Envelope>
            applied: {status: 200, contains: "<orderId>"}
            # This frees the key for a second send. Remove it if a new order can take longer than settleTime to show.
            notApplied: {status: 500, contains: ":Client.OrderNotFound</faultcode>"}
            # No `replay`: what FindOrder answers is not what PlaceOrder would have, so a repeat gets ALREADY_APPLIED.
